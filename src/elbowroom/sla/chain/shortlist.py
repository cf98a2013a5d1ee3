"""Choosing, among too many joint modes, the few that the exact solver is given.

The separable problem says what each mode costs in each state, and how likely each state is. Its
choices there are the candidates, and those that save the most are taken one by one.
"""

import numpy as np

from elbowroom.sla.chain.joint import JointModes
from elbowroom.sla.chain.separable import Integers, Separable
from elbowroom.sla.penalty import Floats

_SLICES = 24
_STATES_A_SLICE = 24
_STAY = 0.5  # the share of the time left over which a change of mode must pay for itself


def _rates_by_slice(separable: Separable) -> list[Floats]:
    """Return `[operator, mode, point]` at the start of each slice of time, padded with infinity."""
    first = separable.flows.first_mode
    slots = first[:-1, None] + np.arange(np.diff(first).max())
    padding = np.where(slots < first[1:, None], 0.0, np.inf)[..., None]
    values, everyone = separable.closing_costs(), np.arange(len(slots))
    backward = [separable.step_back(everyone, values, 1 / _SLICES) for _ in range(_SLICES)]
    return [rates.take(slots, axis=0, mode="clip") + padding for rates in reversed(backward)]


def _carried(separable: Separable, mass: Floats, choices: Integers) -> Floats:
    """Return the law of downtime a slice later, under `choices[operator, point]`."""
    flows, size = separable.flows, len(mass)
    crossing = np.zeros((size, size))  # [point, cell]: downtime a minute
    for first, chosen in zip(flows.first_mode[:-1], choices, strict=True):
        for mode in first + np.unique(chosen):
            points = np.flatnonzero(chosen == mode - first)
            rows = flows.rows[flows.first_row[mode] : flows.first_row[mode + 1]]
            cells = np.minimum(points + np.arange(len(rows))[:, None], size - 1)
            crossing[points, cells] += rows[:, points]
    minutes = separable.left_minutes / _SLICES
    steps = int(4 * separable.jump_rates.sum() * minutes) + 1
    passing = crossing[:, :-1] / flows.widths[: size - 1] * (minutes / steps)
    for _ in range(steps):
        mass = mass - np.diff(mass @ passing, prepend=0.0, append=0.0)
    return mass


def _likely_rates(separable: Separable) -> Floats:
    """Return `[slice, state, operator, mode]`: cost rates in equally likely states."""
    slices = _rates_by_slice(separable)
    mass, found = np.eye(1, slices[0].shape[-1])[0], []
    for turn, rates in enumerate(slices):
        quantiles = (np.arange(_STATES_A_SLICE) + (0.5 + 0.618 * turn) % 1) / _STATES_A_SLICE
        points = np.searchsorted(np.cumsum(mass)[:-1], quantiles)
        found.append(rates[..., points].transpose(2, 0, 1))
        mass = _carried(separable, mass, rates.argmin(axis=1))
    return np.array(found)


def shortlist(separable: Separable, wanted: JointModes, more: int) -> JointModes:
    """Return the `wanted` joint modes, of which the first is in force, and some `more`."""
    model, rates = separable.model, _likely_rates(separable)
    operators, modes = np.arange(len(model.operators)), np.arange(rates.shape[-1])
    charges = np.array([[each.switch_cost] for each in model.operators]) / separable.left_minutes
    steady = (rates.mean(axis=(0, 1)) + charges * (modes != wanted[0, :, None])).argmin(axis=1)
    stays = _STAY * (1 - np.arange(_SLICES) / _SLICES)[:, None, None, None]
    rates = (rates + charges * (modes != steady[:, None]) / stays).reshape(-1, *rates.shape[2:])
    listed = [
        *wanted,
        steady,
        [np.argmin([m.unavailability for m in o.modes]) for o in model.operators],
    ]
    candidates = np.vstack([*listed, np.unique(rates.argmin(axis=2), axis=0)])
    costs = np.array([rates[:, operators, row].sum(axis=1) for row in candidates])
    taken = list(range(len(listed)))
    for _ in range(more):
        taken.append(int(np.minimum(costs, costs[taken].min(axis=0)).sum(axis=1).argmin()))
    return np.array(list(dict.fromkeys(map(tuple, candidates[taken]))))
