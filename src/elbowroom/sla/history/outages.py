"""Downtime on a time line: merging incidents into outages, and counting what a contract counts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from elbowroom.sla.calendar import Calendar

Floats = NDArray[np.float64]


def union(starts: Floats, ends: Floats) -> tuple[Floats, Floats]:
    """Merge intervals that overlap or touch, and return them in order."""
    starts, ends = np.sort(starts), np.sort(ends)
    apart = starts[1:] > ends[:-1]
    return np.r_[starts[:1], starts[1:][apart]], np.r_[ends[:-1][apart], ends[-1:]]


def _worst(first: NDArray[np.intp], last: NDArray[np.intp], levels: Floats, size: int) -> Floats:
    """Return for each place the highest level among the ranges `first`..`last` that cover it.

    Two blocks of a power of two cover each range, and blocks hand their level down to their halves.
    """
    power = np.log2(last - first).astype(np.intp)
    worst = np.zeros(size)
    for each in range(power.max(initial=0), -1, -1):
        block, chosen = 1 << each, power == each
        worst[block:] = np.maximum(worst[block:], worst[:-block])
        np.maximum.at(worst, first[chosen], levels[chosen])
        np.maximum.at(worst, last[chosen] - block, levels[chosen])
    return worst


@dataclass(frozen=True)
class Outages:
    """Stretches of downtime in order, none overlapping, in seconds since 1970.

    An outage is one stretch, or several if its severity changes or maintenance cuts it.
    """

    starts: Floats
    ends: Floats
    levels: Floats
    """The share of the service that is down in each stretch."""
    began: Floats
    """The start of the outage that each stretch belongs to."""

    @classmethod
    def merge(cls, starts: ArrayLike, ends: ArrayLike, levels: ArrayLike = 1.0) -> "Outages":
        """Merge incidents. Where they overlap the worst counts; empty ones are dropped."""
        start, end, level = np.broadcast_arrays(
            *(np.asarray(x, float) for x in (starts, ends, levels))
        )
        real = (end > start) & (level > 0)
        start, end, level = start[real], end[real], level[real]
        first, last = union(start, end)
        if (level == 1).all():
            return cls(first, last, np.ones(len(first)), first)
        edges, places = np.unique(np.r_[start, end], return_inverse=True)
        worst = _worst(places[: len(start)], places[len(start) :], level, len(edges) - 1)
        began = first[np.searchsorted(first, edges[:-1], "right") - 1]
        return cls(edges[:-1], edges[1:], worst, began)._only(worst > 0)

    def _only(self, chosen: NDArray[np.bool_] | slice) -> "Outages":
        return Outages(
            self.starts[chosen], self.ends[chosen], self.levels[chosen], self.began[chosen]
        )

    def clip(self, since: float, until: float) -> "Outages":
        """Return the downtime from `since` to `until`."""
        first = np.searchsorted(self.ends, since, "right")
        last = np.searchsorted(self.starts, until)
        kept = self._only(slice(first, last if until > since else first))
        starts, ends = np.maximum(kept.starts, since), np.minimum(kept.ends, until)
        return Outages(starts, ends, kept.levels, kept.began)

    def counted(self, calendar: Calendar | None) -> "Outages":
        """Drop outages whose whole length is under `min_outage`, then cut out maintenance."""
        if calendar is None or not len(self.starts):
            return self
        kept = self
        if calendar.min_outage:
            ended = self.ends[np.searchsorted(self.began, self.began, "right") - 1]
            kept = self._only(ended - self.began > calendar.min_outage * 60 - 1e-5)
        windows = calendar.maintenance(self.starts[0], self.ends[-1])
        return kept.without(*union(*np.array(windows).T)) if windows else kept

    def without(self, starts: Floats, ends: Floats) -> "Outages":
        """Return the downtime outside some intervals, which are in order and apart."""
        free_from, free_to = np.r_[-np.inf, ends], np.r_[starts, np.inf]
        first = np.searchsorted(free_to, self.starts, "right")
        pieces = np.searchsorted(free_from, self.ends) - first
        own = np.repeat(np.arange(len(first)), pieces)
        gap = np.arange(len(own)) + (first - np.cumsum(pieces) + pieces)[own]
        return Outages(
            np.maximum(self.starts[own], free_from[gap]),
            np.minimum(self.ends[own], free_to[gap]),
            self.levels[own],
            self.began[own],
        )

    @cached_property
    def _minutes(self) -> Floats:
        return (self.ends - self.starts) * self.levels / 60

    @property
    def downtime_minutes(self) -> float:
        """All the downtime, to a tenth of a millisecond, which clears the rounding of instants."""
        return round(float(self._minutes.sum()) * 60, 4) / 60

    def each(self) -> tuple[Floats, Floats, Floats]:
        """Return the start, the end and the minutes of downtime of each outage."""
        return self._each

    @cached_property
    def _each(self) -> tuple[Floats, Floats, Floats]:
        first = np.flatnonzero(np.diff(self.began, prepend=-np.inf))
        ends = np.maximum.reduceat(self.ends, first)
        return self.starts[first], ends, np.add.reduceat(self._minutes, first)

    def minutes_by(self, instants: ArrayLike) -> Floats:
        """Return the downtime before each instant."""
        at = np.asarray(instants, float)
        return np.interp(at, *self._running_total) if len(self.starts) else np.zeros(at.shape)

    @cached_property
    def _running_total(self) -> tuple[Floats, Floats]:
        """Each start and end, and the downtime by then."""
        totals = np.append(0.0, np.cumsum(self._minutes))
        return np.column_stack([self.starts, self.ends]).ravel(), totals.repeat(2)[1:-1]
