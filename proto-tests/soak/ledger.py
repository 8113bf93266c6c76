"""What was sent and what was answered, for each hour of events that is still kept.

An hour here is a number of events, not a time. The hours lie years back, and are
made to lapse by shortening the retention.
"""

import itertools
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from documents import EVENT_TYPES, router_of
from verdicts import expect

FIRST_HOUR = 1_434_931_200  # 2015-06-22
KEPT_HOURS = 12

# A type, with one router or all.
Cell = tuple[str, int | None]


@dataclass
class Series:
    kind: str
    prefix: str
    given: set[int] = field(default_factory=set)
    # The id that is stored under each number.
    answered: dict[int, int] = field(default_factory=dict)
    # Ids that were sent, and neither answered nor refused.
    in_doubt: set[int] = field(default_factory=set)

    def key(self, last_part: object) -> str:
        return f"{self.prefix}::{last_part}"


class Hour:
    def __init__(self, start: int) -> None:
        self.start = start
        self.name = time.strftime("%Y-%m-%dT%H:00:00Z", time.gmtime(start))
        digits = time.strftime("%Y%m%d%H", time.gmtime(start))
        self.series = {kind: Series(kind, f"{kind}::{digits}") for kind in EVENT_TYPES}
        self.least: Counter[Cell] = Counter()
        self.most: Counter[Cell] = Counter()
        self.events = self.writers = 0
        self.may_have_lapsed = False


def count(tally: Counter[Cell], kind: str, id: int, change: int) -> None:
    tally[kind, router_of(id)] += change
    tally[kind, None] += change


class Ledger:
    def __init__(self, events_per_hour: int) -> None:
        self.events_per_hour = events_per_hour
        self.lock = threading.Lock()
        self.ids = itertools.count(1)
        self.hours = [Hour(FIRST_HOUR)]
        self.totals: Counter[str] = Counter()

    def begin_writing(self) -> Hour:
        with self.lock:
            if self.hours[-1].events >= self.events_per_hour:
                self.hours.append(Hour(self.hours[-1].start + 3600))
            self.hours[-1].writers += 1
            return self.hours[-1]

    def end_writing(self, hour: Hour) -> None:
        with self.lock:
            hour.writers -= 1

    def give(self, series: Series, number: int) -> None:
        with self.lock:
            expect(number not in series.given, f"{series.key(number)} was given twice")
            series.given.add(number)

    def send(self, hour: Hour, kind: str) -> int:
        with self.lock:
            id = next(self.ids)
            hour.series[kind].in_doubt.add(id)
            count(hour.most, kind, id, 1)
            self.totals["sent"] += 1
            return id

    def answer(self, hour: Hour, kind: str, id: int, number: int) -> None:
        with self.lock:
            hour.series[kind].in_doubt.remove(id)
            hour.series[kind].answered[number] = id
            count(hour.least, kind, id, 1)
            hour.events += 1
            self.totals["answered"] += 1

    def refuse(self, hour: Hour, kind: str, id: int) -> None:
        with self.lock:
            hour.series[kind].in_doubt.remove(id)
            count(hour.most, kind, id, -1)
            self.totals["refused"] += 1

    def due_to_lapse(self) -> Hour | None:
        with self.lock:
            is_due = len(self.hours) > KEPT_HOURS + 1 and not self.hours[0].writers
            return self.hours[0] if is_due else None

    def forget(self, hour: Hour) -> None:
        with self.lock:
            self.hours.remove(hour)

    def check_count(
        self, what: str, cell: Cell, ask: Callable[[], int], only: Hour | None = None
    ) -> None:
        """It must cover all that was answered before, and no more than was sent."""
        with self.lock:
            before = {hour: hour.least[cell] for hour in self.hours}
        counted = ask()
        with self.lock:
            hours = {only} if only else {*before, *self.hours}
            least = sum(before.get(h, 0) for h in hours if not h.may_have_lapsed)
            most = sum(hour.most[cell] for hour in hours)
        expect(least <= counted <= most, f"{what}: {counted}, not {least} to {most}")
