"""One round of mesh refinement."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...spaces import SimplexMesh
from ...support import MuBatch, Rows
from .._sensitivities import Stencil
from ._levels import Level
from ._start import Guess

_SAME_TIME = 0.1


def copies_of(stencil: Stencil) -> MuBatch:
    if not stencil.variables:
        return stencil.mu
    return stencil.spread(np.zeros((len(stencil.mu), 1)))[0]


@dataclass(frozen=True)
class Pass:
    """Some μ that are to be solved together on one mesh."""

    rows: Rows
    stencil: Stencil
    mesh: SimplexMesh
    degrees: tuple[int, int]
    """Of the checking solution and of the answering one. Refinement keeps them."""
    number: int = 0
    tightening: float = 1.0
    """Of the accuracy in time."""
    excess: float = math.inf
    """The last pass's error, over what is allowed."""
    breakdowns: int = 0
    """How many passes in a row could not be continued past about one time."""
    failed_at: float = math.inf
    """That time."""
    guess: Guess | None = None
    levels: tuple[Level, ...] = ()
    causes: Sequence[Callable[[str], str]] = ()
    """For each μ, what the last pass says of it, given the limit that was reached."""

    @property
    def mu(self) -> MuBatch:
        """With a row for each copy."""
        return copies_of(self.stencil)

    def take(self, chosen: Rows) -> "Pass":
        copies, guess = self.stencil.copies, self.guess
        if guess is not None:
            guess = (guess[0], guess[1][(chosen[:, None] * copies + np.arange(copies)).ravel()])
        causes = [self.causes[index] for index in chosen] if self.causes else ()
        return replace(
            self,
            rows=self.rows[chosen],
            stencil=self.stencil.take(chosen),
            guess=guess,
            causes=causes,
        )

    def breakdowns_after(self, failed_at: float) -> int:
        """If this pass breaks down too. One that refinement moves is the mesh's fault."""
        has_moved = abs(failed_at / self.failed_at - 1) > _SAME_TIME
        return 1 if has_moved else self.breakdowns + 1
