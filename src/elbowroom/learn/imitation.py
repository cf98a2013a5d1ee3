"""Fitting a network to choices that are known to be right, by cross-entropy."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

from elbowroom.learn.deep import Fit, chosen
from elbowroom.learn.network import Array, Network, Weights, forward
from elbowroom.learn.task import Actions, Observation

MINIBATCH = 512

_ADAM = optax.chain(optax.scale_by_adam(), optax.add_decayed_weights(0.01))


def _surprise(weights: Weights, observation: Observation, choices: Actions) -> Array:
    scores, _ = forward(weights, observation, jnp)
    return -chosen(jax.nn.log_softmax(scores), choices).mean()


@jax.jit
def _step(fit: Fit, observation: Observation, choices: Actions, learning_rate: float) -> Fit:
    gradient = jax.grad(_surprise)(fit.weights, observation, choices)
    directions, moments = _ADAM.update(gradient, fit.moments, fit.weights)
    weights = {name: fit.weights[name] - learning_rate * directions[name] for name in directions}
    return Fit(weights, moments)


def imitate(
    network: Network,
    observations: Observation,
    choices: Actions,
    steps: int,
    learning_rate: float,
    random: np.random.Generator,
) -> Network:
    """Return the network after some steps of Adam, whose rate rises and falls again."""
    fit = Fit(network.weights, _ADAM.init(network.weights))
    for step in range(steps):
        rows = random.integers(len(choices), size=MINIBATCH)
        batch = Observation(observations.features[rows], observations.mask[rows])
        rate = learning_rate * min(10 * (step + 1) / steps, 1 - step / steps)
        fit = _step(fit, batch, choices[rows], rate)
    return Network({name: np.array(array) for name, array in fit.weights.items()})
