"""One thread that commits all queued callbacks as a batch, so that many answers share one sync."""

import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from queue import Empty, SimpleQueue

import structlog

from webapp import clock
from webapp.intake.callbacks import ACCEPTED, NOT_CONFIRMED, Answer, Callback
from webapp.intake.receive import receive
from webapp.store.database import is_outage, retrying
from webapp.store.install import current_flask_app
from webapp.store.marks import write_mark

CONFIRM_SECONDS = 5.0
LARGE_BODY = 32 * 1024
_MAX_WAITING = 4096
_BATCH_CALLBACKS = 256
_BATCH_LARGE_BYTES = 2 * 1024 * 1024
_IDLE_SECONDS = 1.0
_BURST = 8
_GATHER_SECONDS = 0.01
_BUSY_SECONDS = 0.05

log = structlog.get_logger(__name__)


@dataclass(slots=True)
class _Waiting:
    callback: Callback | None  # None is a readiness check
    answer: Callable[[Answer], object]
    deadline: float  # after it, nobody waits for the answer any more


class Writer:
    def __init__(self) -> None:
        self._app = current_flask_app()
        self._arrival = threading.Condition()
        # Large bodies have their own queue, so that a flood of them never delays an ordinary callback.
        self._ordinary: deque[_Waiting] = deque()
        self._large: deque[_Waiting] = deque()
        self._wake_at_length = 1
        self._thread: threading.Thread | None = None
        self._busy_until = 0.0
        self.failed_at: float | None = None

    @property
    def is_busy(self) -> bool:
        return time.monotonic() < self._busy_until

    def store(self, callback: Callback | None) -> Answer:
        """Waits for the answer."""
        answers: SimpleQueue[Answer] = SimpleQueue()
        self.submit(callback, answers.put)
        try:
            return answers.get(timeout=CONFIRM_SECONDS)
        except Empty:
            return NOT_CONFIRMED

    def submit(self, callback: Callback | None, answer: Callable[[Answer], object]) -> None:
        """Calls `answer` once the callback is on disk. Wait no longer than `CONFIRM_SECONDS` for that."""
        now = time.monotonic()
        waiting, self._busy_until = _Waiting(callback, answer, now + CONFIRM_SECONDS), now + _BUSY_SECONDS
        lane = self._large if callback and len(callback.body or b"") > LARGE_BODY else self._ordinary
        with self._arrival:
            if len(lane) >= _MAX_WAITING:
                answer(NOT_CONFIRMED)
                return
            lane.append(waiting)
            if len(lane) >= self._wake_at_length:
                self._arrival.notify()
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="writer", daemon=True)
                self._thread.start()

    def _run(self) -> None:
        while batch := self._next_batch():
            now = time.monotonic()
            try:
                with self._app.app_context():
                    self._commit([each for each in batch if now < each.deadline])
            except Exception:  # closing the session can fail too, and nobody would start another writer
                log.exception("writer failed")
            if len(batch) >= _BURST:
                self._gather(len(batch))

    def _gather(self, answered: int) -> None:
        """In a burst, senders that were just answered send again at once. Waiting for them halves the commits."""
        with self._arrival:
            self._wake_at_length = min(len(self._ordinary) + answered, _BATCH_CALLBACKS)
            self._arrival.wait_for(lambda: len(self._ordinary) >= self._wake_at_length, _GATHER_SECONDS)
            self._wake_at_length = 1

    def _next_batch(self) -> list[_Waiting]:
        """Empty after an idle second, which ends the thread. The next callback starts another."""
        with self._arrival:
            if not self._arrival.wait_for(lambda: self._ordinary or self._large, _IDLE_SECONDS):
                self._thread = None
            batch = [self._ordinary.popleft() for _ in range(min(len(self._ordinary), _BATCH_CALLBACKS))]
            size = 0
            while self._large and size < _BATCH_LARGE_BYTES:
                batch.append(self._large.popleft())
                size += batch[-1].callback.size if batch[-1].callback else 0
            return batch

    def _commit(self, batch: list[_Waiting]) -> None:
        try:
            answers = iter(retrying(partial(_store, [each.callback for each in batch if each.callback])))
        except Exception as error:
            self._commit_singly(batch, error)
            return
        if any(each.callback for each in batch):
            self.failed_at = None
        for each in batch:
            each.answer(next(answers) if each.callback else ACCEPTED)

    def _commit_singly(self, batch: list[_Waiting], error: Exception) -> None:
        if is_outage(error):
            self.failed_at = time.monotonic()
        if len(batch) == 1:
            what = "callback not stored" if batch[0].callback else "test write failed"
            log.error(what, error=error, exc_info=not is_outage(error))
        for each in batch:
            if len(batch) > 1 and time.monotonic() < each.deadline:
                self._commit([each])
            else:
                each.answer(NOT_CONFIRMED)


def _store(callbacks: list[Callback]) -> list[Answer]:
    if not callbacks:
        write_mark("probed_at", clock.now())
        return []
    return receive(callbacks)
