"""Running the solver on every core, or on a Dask cluster."""

import math
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from itertools import islice

import joblib

from dldmf_model.solvers import Solved, SolverJob, run_job

from ._errors import TrainingError

_MOST_JOBS_FOR_A_WORKER = 8
_SECONDS_TO_CONNECT = 10


class Workers:
    """Runs jobs in order. `count` processes share them; with one, it is this process."""

    def __init__(self, count: int | None = None, backend: str = "loky") -> None:
        self.count = self._pool = count or joblib.cpu_count()
        self._backend = backend
        # joblib replaces a process that has grown, which loses nothing.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs", module="joblib")
        # Alone, the CPU's time makes the amount of work independent of the machine's load.
        self._clock = time.process_time if self.count == 1 else time.monotonic

    def but_one(self) -> "Workers":
        """All but one of the same processes, which leaves a core for this one."""
        fewer = copy(self)
        fewer.count -= 1
        return fewer

    def run(
        self,
        jobs: Iterable[SolverJob],
        seconds: float = math.inf,
        needed: int = 0,
        report: Callable[[float], None] = lambda _: None,
    ) -> Iterator[tuple[SolverJob, list[Solved]]]:
        """The first jobs with their results: for `needed` μ, and as many more as time allows.

        `report` gets the share of the time that is spent.
        """
        jobs, started, size, done = iter(jobs), self._clock(), self.count, 0
        while (left := seconds - (self._clock() - started)) > 0 or needed > 0:
            # A few at a time, so that results cannot pile up in memory.
            wave = []
            for job in islice(jobs, size if left > 0 else self.count):
                wave.append(job if needed > 0 else job._replace(seconds=max(left, 0)))
                needed -= len(job.mu)
            with joblib.parallel_config(self._backend):
                parallel = joblib.Parallel(self._pool, return_as="generator", batch_size=1)
            results = parallel(map(joblib.delayed(run_job), wave))
            try:
                for job, solved in zip(wave, results, strict=True):
                    if solved is None:  # To go on would favour the μ that are quick to solve.
                        raise GeneratorExit
                    yield job, solved
                    report(min(1.0, (self._clock() - started) / seconds))
            except GeneratorExit:
                if self._pool > 1:  # Left unread, joblib would kill its processes.
                    deque(results, maxlen=0)
                return
            if not wave:
                return
            done, spent = done + len(wave), self._clock() - started + 1e-9
            fitting = min(
                done * (seconds - spent) / spent / 2 / self.count, _MOST_JOBS_FOR_A_WORKER
            )
            is_whole_pool = self.count == self._pool > 1
            size = self.count * (max(int(fitting), 1) if is_whole_pool else 1)


@contextmanager
def workers_at(dask: str | None) -> Iterator[Workers]:
    """This machine's cores, or those of the Dask scheduler at an address."""
    if dask is None:
        yield Workers()
        return
    try:
        from distributed import Client
    except ImportError:
        raise TrainingError("a cluster needs Dask. Run: pip install 'dldmf[dask]'") from None
    try:
        client = Client(dask, timeout=_SECONDS_TO_CONNECT)
    except (OSError, ValueError) as error:
        raise TrainingError(f"no Dask scheduler answers at {dask}: {error}") from None
    with client:
        if not (threads := sum(client.nthreads().values())):
            raise TrainingError(f"the Dask scheduler at {dask} has no workers")
        yield Workers(max(threads, 2), "dask")  # With one, joblib would stay in this process.
