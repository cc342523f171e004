"""One step of the Radau IIA collocation method (Hairer and Wanner, Solving ODEs II, IV.8).

It is L-stable, and has order 2s − 1 with s stages. It takes R(u, u_t, t) = 0 as it is, so the mass
may be singular or depend on u. It keeps whatever sum of the unknowns the equations keep.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from jaxtyping import Float64
from numpy import ndarray
from numpy.polynomial import legendre

from ...spaces import ElementSystem, Solve
from ...support import Array

_MOST_ITERATIONS = 9


class RadauRule:
    """Within a step, u is the polynomial through its start and through its values at `nodes`."""

    def __init__(self, stages: int) -> None:
        self.stages = stages
        self.nodes = (1 + np.sort(legendre.legroots([0] * (stages - 1) + [-1, 1]))) / 2
        self.nodes[-1] = 1.0
        centred = 2 * np.r_[0, self.nodes] - 1
        # From the changes at the nodes to the polynomial's coefficients, and to its slope's.
        series = np.linalg.inv(np.vander(centred, increasing=True))[:, 1:]
        slope = np.roll(2 * np.arange(stages + 1)[:, None] * series, -1, axis=0)
        self._both_series = np.hstack([series, slope])
        self.slopes = self.weights_and_slopes(self.nodes)[:, 1]
        self.end_and_error = np.stack([np.eye(stages)[-1], series[-1] / 2 ** (stages - 1)])
        """For the change at the end, and for the last term of its Chebyshev series."""
        # In the eigenvectors of `slopes`, Newton's equations for the stages come apart. Of each
        # complex pair only one is solved.
        values, vectors = np.linalg.eig(self.slopes)
        is_kept = values.imag >= 0
        self.shifts = values[is_kept].astype(complex)
        self.to_modes = -np.linalg.inv(vectors)[is_kept].astype(complex)
        self.from_modes = vectors[:, is_kept] * (1 + (self.shifts.imag > 0))

    def weights(self, share: Float64[ndarray, "*shape"]) -> Float64[ndarray, "*shape stage"]:
        """What to sum the changes at the nodes with, for the change after a share of the step."""
        return self.weights_and_slopes(share)[..., 0, :]

    def weights_and_slopes(
        self, share: Float64[ndarray, "*shape"]
    ) -> Float64[ndarray, "*shape 2 stage"]:
        """The same, and then those for the rate times the step's length."""
        both = (
            np.vander(2 * share.ravel() - 1, self.stages + 1, increasing=True) @ self._both_series
        )
        return both.reshape(*share.shape, 2, -1)


radau_rule = cache(RadauRule)


class RadauStepper:
    """Takes steps of one system. It keeps its factorization for as long as that serves."""

    def __init__(self, system: ElementSystem, rule: RadauRule) -> None:
        self.system, self._rule = system, rule
        terms = system.assembly.terms
        self._is_exact = terms.is_linear and not terms.varying_entries
        self._factored: tuple[bytes, Solve] | None = None

    def step(
        self,
        u: Float64[ndarray, "mu 1 unknown"],
        t: Float64[ndarray, "mu 1"],
        size: Float64[ndarray, "mu 1"],
        guess: Float64[ndarray, "mu stage unknown"],
        measure: Callable[[Array, Array], Float64[ndarray, " mu"]],
    ) -> tuple[Float64[ndarray, "mu stage unknown"], Float64[ndarray, " mu"], int]:
        """Solve for the changes at the nodes, by Newton's method with one Jacobian.

        Args:
            guess: Of those changes.
            measure: From a correction and the changes, to its size over what is allowed.

        Returns:
            The changes; for each row how fast the corrections fell, which is inf unless they
            converged; and the work, in iterations.
        """
        system, rule, work = self.system, self._rule, 0
        times, slopes = t + size * rule.nodes, rule.slopes / size[..., None]
        change, rates = guess, slopes @ guess
        if self._factored is None or self._factored[0] != size.tobytes():
            middle = slice(rule.stages // 2, rule.stages // 2 + 1)
            stiffness, mass = system.linearise(
                u + change[:, middle], rates[:, middle], times[:, middle]
            )
            matrices = (rule.shifts / size)[..., None] * mass[:, None]
            matrices += stiffness[:, None]
            self._factored, work = (
                (size.tobytes(), system.assembly.pattern.factor(matrices)),
                1 + len(system.assembly.spaces),
            )
        solve, contraction = self._factored[1], np.zeros(len(u))
        is_open = is_failed = np.zeros(len(u), bool)
        last: Array = np.inf
        for iteration in range(_MOST_ITERATIONS):
            residual = system.residual(u + change, rates, times)
            correction = (rule.from_modes @ solve(rule.to_modes @ residual)).real
            change, work = change + correction, work + 1
            if not iteration:
                self.first_iterate = change
            if self._is_exact:
                return change, contraction, work
            found = measure(correction, change)
            ratio = found / last
            if iteration:
                contraction = np.where(is_open, ratio, contraction)
                is_failed = is_failed | (is_open & ~(ratio < 0.8))
            # What is left after this correction is about its size times the ratio.
            left = found * (np.minimum(2 * ratio + 0.02, 1) if iteration else 0.5)
            if not (is_open := ~(left <= 1) & ~is_failed).any():
                break
            last, rates = found + 1e-300, slopes @ change
        self._factored = None
        return change, np.where(is_open | is_failed, np.inf, contraction), work
