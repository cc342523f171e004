"""A limit on a solver's work."""

from ..support import CancelCheck, never_cancelled


class OutOfWorkError(Exception):
    place = ""
    """Where and when, if the solver can tell."""

    def __str__(self) -> str:
        return (
            f"it ran out of work {self.place}".rstrip()
            + ": the problem is too stiff, too sharp or "
            "too long for its budget. Try a larger tolerance or earlier times"
        )


class Budget:
    """Counts work in grid values, so that a request's fate does not depend on the machine.

    `raise_if_cancelled` is called between steps, and may raise to stop the work.
    """

    _STEP_OVERHEAD = 3_000

    def __init__(self, work: float, raise_if_cancelled: CancelCheck = never_cancelled) -> None:
        self.work = self._whole = work
        self.raise_if_cancelled = raise_if_cancelled

    def renew(self) -> None:
        """Work that has led to an answer does not count against the μ that are left."""
        self.work = max(self.work, self._whole)

    def spend(self, values: int) -> None:
        self.raise_if_cancelled()
        self.work -= values + self._STEP_OVERHEAD
        if self.work < 0:
            raise OutOfWorkError
