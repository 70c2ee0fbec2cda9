"""Generated patterns, each with its next five times.

The times are the output of cron4j 2.2.5, Quartz 2.3.2 or cronsim 2.9 (for Debian's cron), kept
only where a separate brute-force search agreed. `patterns.jsonl` here is a sample of the full set.
"""

import json
from datetime import datetime
from itertools import islice, pairwise
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from chainsched.triggers.pattern import Predictor, SchedulingPattern

SAMPLE = Path(__file__).with_name("patterns.jsonl")
FULL_SET = Path(__file__).parents[3] / "shared" / "cases" / "patterns.jsonl"


@pytest.mark.parametrize("path", [SAMPLE, FULL_SET], ids=["sample", "full set"])
def test_patterns_fire_when_the_original_schedulers_do(path):
    if path is FULL_SET and not path.exists():
        pytest.skip("the full set is not beside this checkout")
    for case in map(json.loads, path.read_text().splitlines()):
        pattern = SchedulingPattern(case["pattern"], dialect=case["dialect"])
        start = datetime.fromisoformat(case["after"]).astimezone(ZoneInfo(case["zone"]))
        times = list(islice(Predictor(pattern, start), 5))
        assert [due.isoformat() for due in times] == case["next"], case
        for earlier, later in pairwise(times):
            assert pattern.previous_before(later).isoformat() == earlier.isoformat(), case
        assert all(map(pattern.matches, times)), case
        assert pattern.describe()
