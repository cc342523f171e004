"""The truth for a network that is fitted to runs, which knows nothing beyond them."""

import numpy as np

from dldmf_model import Spec
from dldmf_model.problem import Goal, Region, Scales
from dldmf_model.serving import FACE_ROUNDING
from dldmf_model.support import Coordinates

from ._truth import Truth, early_bins, widen
from ._workers import Workers

_MOST_POINTS = 420
_SLIVER = 1e-8  # Of the domain: the gap between two nodes at a jump.


class RunsTruth(Truth):
    """It leaves out the first moments after t = 0 and after each restart, as the runs do."""

    def __init__(
        self, spec: Spec, scales: Scales, nodes: Coordinates, region: Region, workers: Workers
    ) -> None:
        super().__init__(spec, scales, len(nodes), region, workers)
        self.measured, self.nodes, self.can_go_astray = widen(spec, region, 0.0), nodes, False
        self._goals = {"values": Goal(2e-4, 1e-3), "derivatives": Goal(5e-3, 1e-2)}
        most = self.sizing.survey_modes
        self._most_modes = {"values": most, "derivatives": most / 4}
        # Values miss most between two nodes, and slopes at a node.
        gaps = np.diff(nodes)
        is_sliver, stride = gaps < _SLIVER * np.ptp(nodes), 1 + len(nodes) // _MOST_POINTS
        turn, rest = np.divmod(np.arange(len(gaps)), stride)
        points = nodes[:-1] + ((turn % 2 == 1) & ~is_sliver) * gaps / 2
        is_at_jump = is_sliver | np.roll(is_sliver, 1)
        self._axes = [
            np.r_[np.where(is_at_jump, nodes[:-1], points)[(rest == 0) | is_at_jump], nodes[-1]]
        ]

        horizon = region.t_max
        self.earliest = min(scales.earliest, horizon / 1000)
        self.begins = np.array(
            [0.0, *(s for s in scales.restarts if s < horizon - 2 * self.earliest)]
        )
        self.bin_ends, self.is_unmeasured = np.zeros(1), np.zeros(1, bool)
        if not spec.is_steady:
            # A request at the very time of a jump gets what led up to it, and none after it may.
            stops = np.r_[self.begins[1:] * (1 + 1e-12) / (1 + FACE_ROUNDING), horizon]
            delays = horizon * early_bins(self.earliest / horizon)
            even = np.linspace(0, horizon, 11)
            ends = [
                np.r_[own[own < stop - self.earliest], stop]
                for begin, stop in zip(self.begins, stops, strict=True)
                for own in [np.r_[begin + delays, even[even > begin + 1.2 * delays[-1]]]]
            ]
            self.bin_ends = np.concatenate(ends)
            self.is_unmeasured = np.concatenate([np.arange(len(own)) == 0 for own in ends])

    def loosen(self) -> None:
        """For a costly problem, where more runs are worth more than finer ones.

        The solver's true errors are usually a hundredth of these estimates.
        """
        self._goals = {"values": Goal(1e-3, 2.5e-3), "derivatives": Goal(1e-2, 2e-2)}
