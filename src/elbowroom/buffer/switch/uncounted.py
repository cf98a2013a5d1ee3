"""Kernels that allocate nothing, and so need not count references to their arrays.

Counting is atomic, and took nineteen twentieths of the event loop's time.
"""

from elbowroom.kernels import Function, kernel


def uncounted(function: Function) -> Function:
    """Compile a kernel without Numba's runtime, and into the kernels that call it."""
    compiled = kernel(function)
    getattr(compiled, "targetoptions", {}).update(_nrt=False, forceinline=True)
    return compiled
