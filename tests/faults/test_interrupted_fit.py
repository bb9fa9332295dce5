import os
import signal
import threading
from concurrent.futures import CancelledError

import pytest
from sample_tables import fit, mixed_table

from knearest.tuning import descent, search


@pytest.mark.skipif(os.name == "nt", reason="needs pthread_kill")
@pytest.mark.parametrize("n_jobs", [1, 3])
def test_ctrl_c_ends_a_fit_while_its_views_are_still_busy_and_then_stops_them(n_jobs, monkeypatch):
    table, y = mixed_table(60, task="regression")
    busy, returned, ended = threading.Barrier(n_jobs), threading.Event(), threading.Event()
    steps, errors, tune = [], [], search._tune

    def long_step(*_):
        if busy.wait(60) == 0:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        steps.append(returned.wait(60))
        return 1.0

    def watched_tune(*arguments):
        try:
            tune(*arguments)
        except BaseException as error:
            errors.append(type(error))
        ended.set()

    monkeypatch.setattr(descent, "soft_vote_loss", long_step)
    monkeypatch.setattr(search, "_tune", watched_tune)
    with pytest.raises(KeyboardInterrupt):
        fit(table, y, "regression", n_jobs=n_jobs)
    returned.set()
    assert ended.wait(60)
    assert (steps, errors) == ([True] * n_jobs, [CancelledError])
