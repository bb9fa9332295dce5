"""Ctrl-C during a first run."""

import signal
import threading

import numpy as np
import pytest
from numba.core import event

from knearest.compiled.jit import kernel
from knearest.search import coordinates


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_ctrl_c_ends_the_wait_and_never_reaches_the_compiler():
    fresh, out = kernel(coordinates._scatter.py_func), np.empty(3, np.int32)
    fresh._cache.folder = None
    heard, compiles = threading.Event(), []

    class Interrupter(event.Listener):
        def on_start(self, _):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            compiles.append(heard.wait(60))

        def on_end(self, _):
            pass

    with event.install_listener("numba:compile", Interrupter()), pytest.raises(KeyboardInterrupt):
        fresh(10, out)
    heard.set()
    fresh(10, out)
    assert compiles == [True]
    assert out.tolist() == coordinates.scattered(10, 3).tolist()
