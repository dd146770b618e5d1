"""Adds up the steps of a test run, and exits 0 only if tests ran and nothing failed.

usage: tally.py LOGS

LOGS holds NAME.log for each step, and NAME.failed beside it if the step's command failed.
"""

import re
import sys
from collections import Counter
from pathlib import Path

CHECK_SUMMARY = re.compile(r"^Checks: (\d+), Failures: (\d+), Errors: (\d+)$", re.MULTILINE)
PYTEST_SUMMARY = re.compile(r"^=* ?((?:\d+ \w+(?:, )?)+) in [\d.]+s", re.MULTILINE)
PYTEST_OUTCOMES = {
    "passed": "passed",
    "failed": "failed",
    "error": "failed",
    "errors": "failed",
    "skipped": "skipped",
    "xfailed": "skipped",
}


def count_step(log: Path) -> Counter[str]:
    text = log.read_text(errors="replace")
    counts: Counter[str] = Counter()
    for checks, failures, errors in CHECK_SUMMARY.findall(text):
        failed = int(failures) + int(errors)
        counts.update(passed=int(checks) - failed, failed=failed)
    for summary in PYTEST_SUMMARY.findall(text)[-1:]:
        for number, outcome in re.findall(r"(\d+) (\w+)", summary):
            if outcome in PYTEST_OUTCOMES:
                counts[PYTEST_OUTCOMES[outcome]] += int(number)
    # A build, a linter or a runner that crashed fails with no test to count.
    if log.with_suffix(".failed").exists():
        counts["failed"] = max(counts["failed"], 1)
    return counts


def main(logs: Path) -> int:
    total: Counter[str] = Counter()
    for log in sorted(logs.glob("*.log")):
        counts = count_step(log)
        if counts["failed"]:
            print(f"see {log}")
        total.update(counts)
    skipped = f", {total['skipped']} skipped" if total["skipped"] else ""
    print(f"{total['passed']} passed, {total['failed']} failed{skipped}")
    return 0 if total["passed"] and not total["failed"] else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
