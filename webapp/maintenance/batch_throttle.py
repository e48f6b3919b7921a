"""Long work in short transactions, which leave the write lock to callbacks most of the time."""

import time
from collections.abc import Callable
from typing import TypeVar

from webapp.store.database import is_sqlite, retrying
from webapp.store.jobs import rest_after, stopping

Result = TypeVar("Result")

# On SQLite, every callback waits for the batch. On PostgreSQL only one that needs the same rows does.
_AIM_SECONDS_ON_SQLITE, _AIM_SECONDS_ON_POSTGRESQL = 0.02, 0.2
# Below this a commit costs more than its rows, so on a slow disk smaller batches would only get less done.
_SMALLEST, _LARGEST = 50, 500


class BatchThrottle:
    """Finds the batch size that takes about the time aimed at, and rests after each batch."""

    def __init__(self) -> None:
        self.size = _SMALLEST

    @property
    def is_stopped(self) -> bool:
        return stopping().is_set()

    def run(self, batch: Callable[[], Result]) -> Result:
        """Runs it in a transaction. The wait for the write lock is not counted: it held nobody up."""
        result, started = retrying(lambda: _noting_start(batch))
        took = time.monotonic() - started
        aim = _AIM_SECONDS_ON_SQLITE if is_sqlite() else _AIM_SECONDS_ON_POSTGRESQL
        wanted = self.size * 2 if took < aim else self.size * 3 // 4
        self.size = max(_SMALLEST, min(_LARGEST, wanted))
        rest_after(took)
        return result

    def repeat(self, batch: Callable[[int], int]) -> int:
        """Calls `batch(size)` until it does nothing, and adds up what it did."""
        total = 0
        while not self.is_stopped and (done := self.run(lambda: batch(self.size))):
            total += done
        return total


def _noting_start(batch: Callable[[], Result]) -> tuple[Result, float]:
    started = time.monotonic()
    return batch(), started
