import multiprocessing
import threading

import numpy as np
import pytest

from dldmf_model.support import parallel_for


def test_threads_do_each_piece_once_and_a_helpers_failure_reaches_the_caller():
    done, caller, helped = [], threading.current_thread(), threading.Event()
    parallel_for(lambda pieces: [done.append(piece) for piece in pieces], range(10_000), 2)
    assert sorted(done) == list(range(10_000))

    def work(_):
        if threading.current_thread() is caller:
            assert helped.wait(30)
        else:
            helped.set()
            raise LookupError

    with pytest.raises(LookupError):
        parallel_for(work, range(2), 2)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_solves_a_large_batch(cdr):
    request = {"mu": np.full((300, 3), 2.0), "x": [0, 1], "t": np.linspace(0, 1, 100)}
    expected, forking = cdr.solve(**request).u, multiprocessing.get_context("fork")
    child = forking.Process(
        target=lambda: np.testing.assert_equal(cdr.solve(**request).u, expected)
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0
