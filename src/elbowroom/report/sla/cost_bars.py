"""Policies' expected costs as stacked bars."""

from collections.abc import Mapping, Sequence

import numpy as np

from elbowroom.report import frame
from elbowroom.units import show_money


def cost_bars(
    names: Sequence[str], parts: Mapping[str, Sequence[float]], caption: str
) -> frame.Chart:
    """Draw a bar for each name, of the labelled parts of its cost."""
    places, left = range(len(names)), np.zeros(len(names))
    with frame.drawing(1.2 + 0.35 * len(names)) as figure:
        axes = figure.subplots()
        for label, amounts in parts.items():
            bars = axes.barh(places, amounts, left=left, label=label)
            left = left + amounts
        if parts:
            axes.bar_label(bars, [show_money(total) for total in left], padding=3)
            figure.legend(loc="outside upper center", ncols=len(parts))
        axes.set_yticks(places, names)
        axes.set(xlabel="expected cost a period", xlim=(0, 1.1 * left.max() or 1))
        axes.xaxis.set_major_formatter(lambda amount, _: show_money(amount))
        axes.invert_yaxis()
        return frame.chart(figure, caption)
