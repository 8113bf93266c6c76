"""Runs the crash tests of `cargo test` with seeds that they have not had before."""

import os
import random
import re
import subprocess
import threading
from pathlib import Path

from verdicts import Verdicts, expect, say

TESTS = ("crash::", "kill_cold::", "journal_model::", "views::model::")
ROUNDS = 4
# Some tests multiply their seed.
SEEDS = 1 << 40


def run_round(binary: Path, seed: int) -> None:
    say(f"FIRST_SEED={seed} cargo test -- {' '.join(TESTS)}")
    done = subprocess.run(
        ["nice", "-n", "19", binary, "--test-threads", "1", *TESTS],
        env=os.environ | {"FIRST_SEED": str(seed)},
        capture_output=True,
        text=True,
        check=False,
    )
    passed = re.search(r"ok\. ([1-9]\d* passed)", done.stdout)
    expect(done.returncode == 0 and bool(passed), done.stdout[-4000:] + done.stderr)
    say(f"the crash tests with FIRST_SEED={seed}: {passed and passed[1]}")


def run_crash_tests(
    binary: Path, seed: int, seconds: int, verdicts: Verdicts, stop: threading.Event
) -> None:
    seeds = random.Random(seed)
    for _ in range(ROUNDS):
        first = seeds.randrange(SEEDS)
        with verdicts.on(f"the crash tests with FIRST_SEED={first}"):
            run_round(binary, first)
        if stop.wait(seconds / ROUNDS):
            return
