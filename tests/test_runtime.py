"""Sharing work among the cores."""

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController

from simplax import runtime


def test_pools_hold_blas_to_one_thread_until_the_last_ends(monkeypatch):
    blas = ThreadpoolController().select(user_api="blas")
    if not blas.info():
        pytest.skip("threadpoolctl cannot control this BLAS")
    monkeypatch.setattr(runtime, "_cores", lambda: 2)
    monkeypatch.setattr(runtime, "_serial_blas", runtime._SerialBlas())

    def threads(_=None):
        return np.unique([library["num_threads"] for library in blas.info()]).tolist()

    with blas.limit(limits=2):
        first, second = (runtime.parallel(threads, [0, 1]) for _ in range(2))
        assert next(first) == next(second) == [1]
        list(first)
        assert threads() == [1]
        second.close()
        assert threads() == [2]
        with pytest.raises(ZeroDivisionError):
            list(runtime.parallel(lambda number: 1 / number, [0, 1]))
        assert threads() == [2]
