"""Prints how many lines of each folder ran, and lists the others in BUILD/missed.txt.

usage: count_lines.py BUILD

BUILD was built with gcov's counters, and has been run. The working directory is the checkout.
"""

import json
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

Runs = dict[Path, Counter[int]]  # for each file, how often each of its lines of code ran


def read_runs(build: Path) -> Runs:
    reports = subprocess.run(["gcov", "--json-format", "--stdout", *build.rglob("*.gcno")],
                             check=True, capture_output=True).stdout
    runs: Runs = defaultdict(Counter)
    for report in reports.splitlines():
        for file in json.loads(report)["files"]:
            path = Path(file["file"]).resolve()
            if any(path.is_relative_to(Path.cwd() / top) for top in ("lib", "proxy")):
                for line in file["lines"]:
                    runs[path.relative_to(Path.cwd())][line["line_number"]] += line["count"]
    return runs


def list_missed(runs: Runs) -> str:
    missed = []
    for path, counts in sorted(runs.items()):
        text = path.read_text().split("\n")
        missed += [f"{path}:{number}:{text[number - 1]}\n"
                   for number in sorted(counts) if counts[number] == 0]
    return "".join(missed)


def print_folders(runs: Runs) -> None:
    folders: dict[str, list[int]] = defaultdict(list)
    for path, counts in sorted(runs.items()):
        folders[str(path.parent)] += counts.values()
    folders["all"] = [count for counts in folders.values() for count in counts]
    for name, lines in folders.items():
        ran = len(lines) - lines.count(0)
        print(f"{name:18}{ran / len(lines):7.1%}{ran:7} of {len(lines):5} lines")


def main(build: Path) -> None:
    runs = read_runs(build)
    (build / "missed.txt").write_text(list_missed(runs))
    print_folders(runs)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
