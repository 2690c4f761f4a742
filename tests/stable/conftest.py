import numpy as np
import pytest

from simplax import runtime


@pytest.fixture(autouse=True, scope="module")
def _float64():
    with runtime.float64():
        yield


@pytest.fixture(scope="session")
def in_blocks():
    """Make an elementwise function take any shape, with one compilation for all of them."""

    def wrap(function, size=256):
        def call(*arguments):
            arrays = np.broadcast_arrays(*(np.asarray(each, float) for each in arguments))
            count = arrays[0].size
            blocks = [np.resize(each, (-(-count // size), size)) for each in arrays]
            results = np.concatenate([function(*row) for row in zip(*blocks, strict=True)])
            return results[:count].reshape(arrays[0].shape + results.shape[1:])

        return call

    return wrap
