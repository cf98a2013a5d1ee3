"""The networks' losses, stated plainly, and their gradients by central differences."""

import numpy as np
from scipy.special import log_softmax


def forward(weights, observation):
    """Return scores `[batch, entity, head, choice]` and values `[batch, entity]`."""
    hidden, mask = observation
    present = mask.any(axis=(2, 3))
    product = "bei,eio->beo" if weights["output"].ndim == 3 else "bei,io->beo"
    for layer in range(sum(name.startswith("layer") for name in weights)):
        mixed = np.einsum(product, hidden, weights[f"layer{layer}"]) + weights[f"bias{layer}"]
        if f"context{layer}" in weights:
            count = np.maximum(present.sum(axis=1, keepdims=True), 1)
            mean = (hidden * present[..., None]).sum(axis=1) / count
            mixed += (mean @ weights[f"context{layer}"])[:, None]
        hidden = np.maximum(mixed, 0)
    outputs = np.einsum(product, hidden, weights["output"]) + weights["output_bias"]
    return np.where(mask, outputs[..., 1:].reshape(mask.shape), -1e9), outputs[..., 0] * present


def _chosen(per_choice, actions):
    return np.take_along_axis(per_choice, actions[..., None], axis=-1).sum(axis=(2, 3))


def _per_team(per_entity, teams):
    return per_entity.reshape(len(per_entity), teams, -1).sum(axis=-1)


def _mean_square(errors, mask):
    return np.mean(errors[_per_team(mask.any(axis=(2, 3)), errors.shape[1]) > 0] ** 2)


def log_probability(weights, observation, actions):
    """Return that of each entity's actions."""
    return _chosen(log_softmax(forward(weights, observation)[0], -1) * observation.mask, actions)


def policy_gradient(weights, fixed, batch, entropy, barrier, value_weight, clip, relative):
    """Return PPO's loss, or with no `clip` REINFORCE's. No gradient flows through `fixed`."""
    mask, teams = batch.observation.mask, batch.target.shape[1]
    scores, values = forward(weights, batch.observation)
    log_policy = log_softmax(scores, -1) * mask
    objective = _chosen(log_policy, batch.actions) * batch.advantage
    if clip:
        ratio = np.exp(_chosen(log_policy, batch.actions) - batch.log_probability)
        clipped = ratio.clip(1 - clip, 1 + clip)
        objective = np.minimum(ratio * batch.advantage, clipped * batch.advantage)
    objective -= entropy * (np.exp(log_policy) * log_policy).sum(axis=(2, 3))
    objective += barrier * (log_policy.sum(axis=3) / np.maximum(mask.sum(axis=3), 1)).sum(axis=2)
    errors = _per_team(values, teams) - batch.target
    if relative:
        size = np.cosh(_per_team(forward(fixed, batch.observation)[1], teams))
        errors = (np.sinh(_per_team(values, teams)) - batch.target) / size
    return value_weight * _mean_square(errors, mask) - objective[mask.any(axis=(2, 3))].mean()


def temporal_difference(weights, fixed, target, batch, double, dueling, relative):
    """Return DQN's loss. No gradient flows through `fixed`."""

    def q(weights, observation, actions):
        (scores, values), mask = forward(weights, observation), observation.mask
        if dueling:
            allowed = np.maximum(mask.sum(axis=-1, keepdims=True), 1)
            scores = scores - (scores * mask).sum(axis=-1, keepdims=True) / allowed
        total = _per_team(dueling * values + _chosen(scores * mask, actions), batch.reward.shape[1])
        return np.sinh(total) if relative else total

    best = forward(fixed if double else target, batch.reached)[0].argmax(axis=-1)
    errors = batch.reward + batch.discount * q(target, batch.reached, best)
    errors = errors - q(weights, batch.observation, batch.actions)
    if relative:
        errors /= np.hypot(1, q(fixed, batch.observation, batch.actions))
    return _mean_square(errors * np.sqrt(batch.weight), batch.observation.mask)


def gradient(loss, weights, step=1e-6):
    """Return the derivative of `loss(weights, fixed)` by each of the weights."""
    fixed = {name: array.astype(float) for name, array in weights.items()}
    slopes = {name: np.zeros_like(array) for name, array in fixed.items()}
    for name, array in fixed.items():
        for place in np.ndindex(array.shape):
            nudge = np.zeros_like(array)
            nudge[place] = step
            up, down = (loss(fixed | {name: array + by}, fixed) for by in (nudge, -nudge))
            slopes[name][place] = (up - down) / (2 * step)
    return slopes
