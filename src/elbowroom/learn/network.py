"""One network for any number of entities: shared weights, with their mean as context.

This module imports only NumPy, so running a policy compiles nothing.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from elbowroom.learn.task import Actions, Floats, Observation

Weights = Mapping[str, Floats]

FORBIDDEN = -1e9  # the score of a masked choice


def initial_weights(
    example: Observation, hidden: tuple[int, ...], random: np.random.Generator, context: bool = True
) -> dict[str, Floats]:
    """Draw weights for observations shaped like `example`. A lone entity needs no context."""
    _, entities, heads, choices = example.mask.shape
    widths = (example.features.shape[-1], *hidden)
    weights = {}
    for layer, (inputs, outputs) in enumerate(pairwise(widths)):
        weights[f"layer{layer}"] = random.normal(0, (2 / inputs) ** 0.5, (inputs, outputs))
        weights[f"bias{layer}"] = np.zeros(outputs)
        if context and layer > 0 and entities > 1:
            weights[f"context{layer}"] = random.normal(0, 0.5 / inputs**0.5, (inputs, outputs))
    # Each first unit bends at a state that was seen, not all of them at the origin.
    seen = random.choice(example.features[example.mask.any(axis=(2, 3))], hidden[0])
    weights["bias0"] = -(seen * weights["layer0"].T).sum(axis=1)
    outputs = 1 + heads * choices
    weights["output"] = random.normal(0, 0.01 / widths[-1] ** 0.5, (widths[-1], outputs))
    weights["output_bias"] = np.zeros(outputs)
    return {name: array.astype(np.float32) for name, array in weights.items()}


def separate_weights(
    example: Observation, hidden: tuple[int, ...], random: np.random.Generator
) -> dict[str, Floats]:
    """Draw a network for each entity, stacked on a first axis. They see no context."""
    features, mask = example
    own = [
        initial_weights(Observation(features[:, [entity]], mask[:, [entity]]), hidden, random)
        for entity in range(mask.shape[1])
    ]
    return {name: np.stack([weights[name] for weights in own]) for name in own[0]}


class Passes:
    """The forward pass, and backpropagation through the latest one.

    Each pass writes over the arrays of the last one of its size, since getting fresh memory from
    the system would take as long as the arithmetic.
    """

    def __init__(self) -> None:
        self._room: dict[tuple[str, tuple[int, ...]], Floats] = {}

    def _product(self, name: str, left: Floats, right: Floats) -> Floats:
        key = name, left.shape
        self._room[key] = product = np.matmul(left, right, out=self._room.get(key))
        return product

    def forward(self, weights: Weights, observation: Observation) -> Floats:
        """Return `[batch, entity, output]`: a value, then a score for each head and choice."""
        features, mask = observation
        batch, entities, _ = features.shape
        self._weights, self._inputs, self._means = weights, [], {}
        if any(name.startswith("context") for name in weights):
            present = mask.any(axis=(2, 3)).astype(np.float32)
            self._shares = present / np.maximum(np.einsum("be->b", present), 1)[:, None]
        hidden = self._as_rows(features)
        for layer in range(sum(name.startswith("layer") for name in weights)):
            mixed = self._product(f"layer{layer}", hidden, weights[f"layer{layer}"])
            mixed += weights[f"bias{layer}"][..., None, :]
            if (name := f"context{layer}") in weights:
                by_entity = hidden.reshape(batch, entities, -1)
                self._means[name] = np.einsum("be,bew->bw", self._shares, by_entity)
                context = self._product(name, self._means[name], weights[name])
                mixed.reshape(batch, entities, -1)[:] += context[:, None]
            self._inputs.append(hidden)
            hidden = mixed.clip(0, np.inf, out=mixed)  # three times as fast as np.maximum
        self._inputs.append(hidden)
        outputs = self._product("output", hidden, weights["output"])
        outputs += weights["output_bias"][..., None, :]
        if outputs.ndim == 3:
            return np.ascontiguousarray(outputs.swapaxes(0, 1))
        return outputs.reshape(batch, entities, -1)

    def _as_rows(self, array: Floats) -> Floats:
        """Return a row for each entity in the batch: a matrix of them for each network."""
        if self._weights["output"].ndim == 3:
            return array.swapaxes(0, 1)
        return array.reshape(-1, array.shape[-1])

    def backward(self, output_gradient: Floats) -> dict[str, Floats]:
        """Turn a loss's gradient by the latest outputs into its gradient by the weights."""
        weights, gradient, delta = self._weights, {}, self._as_rows(output_gradient)
        by_entity, ones = (*output_gradient.shape[:2], -1), np.ones(delta.shape[-2], delta.dtype)
        for layer, hidden in reversed(list(enumerate(self._inputs))):
            is_last = layer == len(self._inputs) - 1
            name, bias = ("output", "output_bias") if is_last else (f"layer{layer}", f"bias{layer}")
            gradient[name], gradient[bias] = hidden.mT @ delta, ones @ delta
            if layer == 0:
                break
            before = self._product(f"before {name}", delta, weights[name].mT)
            if (name := f"context{layer}") in weights:
                summed = np.einsum("bew->bw", delta.reshape(by_entity))
                gradient[name] = self._means[name].T @ summed
                of_mean = self._product(f"before {name}", summed, weights[name].T)
                before.reshape(by_entity)[:] += np.einsum("be,bw->bew", self._shares, of_mean)
            delta = np.multiply(before, hidden > 0, out=before)
        return gradient


@dataclass(frozen=True)
class Network:
    """A trained network. Its `weights` are the arrays of a policy file."""

    weights: dict[str, Floats]

    def of_entity(self, entity: int) -> "Network":
        """Return the network of one entity: its own, or the one that all share."""
        if self.weights["output"].ndim == 2:
            return self
        return Network({name: array[entity] for name, array in self.weights.items()})

    def scores(self, observation: Observation) -> Floats:
        """Return how much each head prefers each choice: `[batch, entity, head, choice]`."""
        scores = Passes().forward(self.weights, observation)[..., 1:]
        return np.where(observation.mask, scores.reshape(observation.mask.shape), FORBIDDEN)

    def act(self, observation: Observation) -> Actions:
        """Return the best allowed choice of each head."""
        return self.scores(observation).argmax(axis=-1).astype(np.int32)
