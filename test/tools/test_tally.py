"""The closing line of a run is made from real counts, and no failure goes missing."""

from pathlib import Path

import pytest

import tally

CHECK_PASSES = "Checks: 5, Failures: 0, Errors: 0\nChecks: 2, Failures: 0, Errors: 0\n"


@pytest.mark.parametrize("files, line, status", [
    ({"a.log": CHECK_PASSES, "b.log": "..\n3 passed in 0.10s\n"}, "10 passed, 0 failed", 0),
    ({"a.log": "Checks: 5, Failures: 2, Errors: 1\n", "a.failed": ""}, "2 passed, 3 failed", 1),
    ({"a.log": "== 1 failed, 4 passed, 9 deselected, 2 errors in 61.20s (0:01:01) ==\n",
      "a.failed": ""}, "4 passed, 3 failed", 1),
    ({"a.log": "4 passed, 1 skipped, 1 xfailed in 1.00s\n"}, "4 passed, 0 failed, 2 skipped", 0),
    ({"a.log": CHECK_PASSES, "lint.log": "", "lint.failed": ""}, "7 passed, 1 failed", 1),
    ({"lint.log": "lint: clean\n"}, "0 passed, 0 failed", 1),
])
def test_closing_line(
    tmp_path: Path, capsys: pytest.CaptureFixture[str], files: dict[str, str], line: str,
    status: int,
) -> None:
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert tally.main(tmp_path) == status
    assert capsys.readouterr().out.splitlines()[-1] == line
