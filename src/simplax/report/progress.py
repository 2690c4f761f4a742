"""A progress bar that appears only when work turns out to be long."""

import contextlib
import sys
import threading
from collections.abc import Iterator
from typing import Any

from simplax.runtime import Progress

_FORMAT = "{percentage:3.0f}%|{bar}| {n:,.0f}/{total:,} fits [{elapsed}<{remaining}]"


def say(message: str) -> None:
    print(f"simplax: {message}", file=sys.stderr)


@contextlib.contextmanager
def progress_bar(total: int, show: bool = True) -> Iterator[Progress]:
    """Yield a function that any thread may call with the number of fits just finished."""
    lock = threading.Lock()
    bar: Any = None

    def update(done: float) -> None:
        nonlocal bar
        if not (show and done):
            return
        with lock:
            # The clock starts at the first result, so compiling alone brings up no bar.
            if bar is None:
                from tqdm.auto import tqdm

                interval = 0.2 if sys.stderr.isatty() else 5
                bar = tqdm(
                    total=total,
                    delay=1,
                    leave=False,
                    mininterval=interval,
                    miniters=0,
                    bar_format=_FORMAT,
                )
            bar.update(min(done, total - bar.n))

    try:
        yield update
    finally:
        if bar is not None:
            bar.close()
