"""Finite differences."""

from collections.abc import Callable

from ._arrays import Array


def finite_difference(
    moved: Callable[[Array], Array], step: Array, unmoved: Array | None = None
) -> Array:
    """The derivative at 0 of `moved`, which is a function of how far its input is moved.

    Args:
        moved: Evaluates the function with its input moved by the given amount.
        step: A number, or an array that broadcasts against the result.
        unmoved: `moved(0)`, if it is known. The difference is then forward, and of first order.
            Otherwise it is central, and of second order.
    """
    if unmoved is None:
        return (moved(step) - moved(-step)) / (2 * step)
    return (moved(step) - unmoved) / step
