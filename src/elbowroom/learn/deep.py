"""What the learners of a network share: its weights, its optimiser and one compiled update."""

from functools import cache, partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax

from elbowroom.learn.learner import Arrays, Learner
from elbowroom.learn.network import Array, Network, Weights, forward, initial_weights
from elbowroom.learn.settings import DeepSettings
from elbowroom.learn.task import Actions, Floats, Observation, Task

DeepSettingsT = TypeVar("DeepSettingsT", bound=DeepSettings)

_LONGEST_GRADIENT = 10.0

_forward = jax.jit(partial(forward, xp=jnp))


class Fit(NamedTuple):
    """A network being fitted."""

    weights: Weights
    moments: Any
    """The optimiser's state."""


@cache
def _optimizer(name: str) -> Any:
    """Return an optimiser's directions; the learning rate is applied apart, as it changes."""
    scale = optax.scale_by_adam() if name == "adam" else optax.scale_by_rss(0.0, 1e-10)
    return optax.chain(optax.clip_by_global_norm(_LONGEST_GRADIENT), scale)


def descend(fit: Fit, gradient: Weights, optimizer: str, learning_rate: float) -> Fit:
    """Take one step against a gradient."""
    directions, moments = _optimizer(optimizer).update(gradient, fit.moments)
    weights = {name: fit.weights[name] - learning_rate * directions[name] for name in directions}
    return Fit(weights, moments)


def chosen(per_choice: Array, actions: Actions) -> Array:
    """Return `[batch, entity]`: the sum over heads of the entry that each head chose."""
    taken = actions[..., None] == jnp.arange(per_choice.shape[-1])
    return jnp.where(taken, per_choice, 0).sum(axis=(2, 3))


def per_reward(per_entity: Array, reward: Array) -> Array:
    """Add up the entities' values if they share one reward."""
    return per_entity.sum(axis=-1, keepdims=True) if reward.shape[-1] == 1 else per_entity


def mean_square(errors: Array, observation: Observation) -> Array:
    """Return the mean square of errors, one per reward, leaving out absent entities."""
    counted = per_reward(observation.mask.any(axis=(2, 3)), errors) > 0
    return jnp.where(counted, errors**2, 0).sum() / jnp.maximum(counted.sum(), 1)


class DeepLearner(Learner[DeepSettingsT]):
    """A learner whose policy is a `Network`."""

    def __init__(self, task: Task, settings: DeepSettingsT, seed: int, steps: int = 0) -> None:
        super().__init__(task, settings, seed, steps)
        weights = initial_weights(self.observation, settings.hidden, self.random)
        # Both optimisers start from zeros, and asking only for shapes compiles nothing.
        shapes = jax.eval_shape(_optimizer(settings.optimizer).init, weights)
        moments = jax.tree.map(lambda like: np.zeros(like.shape, like.dtype), shapes)
        self.fit: Fit = jax.device_put(Fit(weights, moments))

    def predict(self, observation: Observation) -> tuple[Floats, Floats]:
        """Return the network's scores and values."""
        scores, values = _forward(self.fit.weights, observation)
        return np.asarray(scores), np.asarray(values)

    def agent(self) -> Network:
        return Network({name: np.array(array) for name, array in self.fit.weights.items()})

    def arrays(self) -> Arrays:
        moments = enumerate(jax.tree.leaves(self.fit.moments))
        return self.agent().weights | {f"moment{index}": np.array(leaf) for index, leaf in moments}

    def restore(self, arrays: Arrays) -> None:
        leaves, layout = jax.tree.flatten(self.fit.moments)
        moments = [arrays[f"moment{index}"] for index in range(len(leaves))]
        weights = {name: arrays[name] for name in self.fit.weights}
        self.fit = jax.device_put(Fit(weights, jax.tree.unflatten(layout, moments)))
