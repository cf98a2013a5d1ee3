"""Power series in two variables, reviews and lattice steps, held as `[review, step]` arrays."""

import numpy as np
from scipy import fft

from elbowroom.sla.penalty import Floats


def padded(size: int) -> int:
    """Return a quick FFT length at which two series of this size do not wrap around."""
    return fft.next_fast_len(2 * size - 1, real=True)


def product(left: Floats, right: Floats) -> Floats:
    """Return the product, cut to the shape of `left`."""
    rows, columns = left.shape
    right = right[:rows]
    length = fft.next_fast_len(rows + len(right) - 1, real=True)
    if columns == 1:
        spectrum = fft.rfft(left[:, 0], length) * fft.rfft(right[:, 0], length)
        return fft.irfft(spectrum, length)[:rows, None]
    shape = (length, padded(columns))
    return fft.irfft2(fft.rfft2(left, shape) * fft.rfft2(right, shape), shape)[:rows, :columns]


def reciprocal(series: Floats) -> Floats:
    """Return 1 / series by Newton's iteration; its first row must be (1, 0, 0...)."""
    if len(series) == 1:
        return series
    known = reciprocal(series[: (len(series) + 1) // 2])
    excess = product(series, known)[len(known) :]
    return np.concatenate([known, -product(excess, known)])
