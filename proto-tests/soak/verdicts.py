"""What counts as a failure. One is recorded and the run goes on, since a run is long."""

import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import HTTPException
from typing import TypeVar

T = TypeVar("T")

STARTED = time.monotonic()
# How long a cluster may take to get over a fault, on a machine that is busy.
RECOVERY_SECONDS = 300
FAILURES_SHOWN = 200


class Failure(Exception):
    """The server broke a promise."""


class Unavailable(Exception):
    """The server gave no answer, or one that says to try again."""


NO_ANSWER = (Unavailable, OSError, HTTPException)


def expect(holds: bool, complaint: str) -> None:
    if not holds:
        raise Failure(complaint)


def say(news: str) -> None:
    print(f"{time.monotonic() - STARTED:5.0f} s  {news}\n", end="", flush=True)


def patiently(attempt: Callable[[], T]) -> T:
    deadline, pause = time.monotonic() + RECOVERY_SECONDS, 0.1
    while True:
        try:
            return attempt()
        except NO_ANSWER as error:
            expect(time.monotonic() < deadline, f"after {RECOVERY_SECONDS} s: {error}")
            time.sleep(pause)
            pause = min(2 * pause, 5)


class Verdicts:
    def __init__(self) -> None:
        self.failures: list[str] = []

    def fail(self, complaint: str) -> None:
        self.failures.append(complaint)
        if len(self.failures) <= FAILURES_SHOWN:
            say(f"FAILED: {complaint}")

    @contextmanager
    def on(self, subject: str) -> Iterator[None]:
        try:
            yield
        except Failure as failure:
            self.fail(f"{subject}: {failure}")
        except Exception:  # noqa: BLE001
            self.fail(f"{subject}: {traceback.format_exc()}")
