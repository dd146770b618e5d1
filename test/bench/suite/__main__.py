"""The command line."""

import argparse
import json
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator
from dataclasses import asdict
from pathlib import Path

from suite import Failure, Skipped, machine, report
from suite.growth import CHECKS, Finding
from suite.proxies import PEERS, PROXIES, Postern
from suite.rig import Rig
from suite.workloads import WORKLOADS, compare

GROUPS = {"compare": list(WORKLOADS), "growth": list(CHECKS)}
DISTURBED = 0.1  # a share of the cores


def names_from(known: Collection[str]) -> Callable[[str], list[str]]:
    def names(text: str) -> list[str]:
        chosen = text.lower().replace(",", " ").split()
        if not chosen or set(chosen) - set(known):
            raise argparse.ArgumentTypeError(f"{text!r} is not a list of {', '.join(known)}")
        return list(dict.fromkeys(part for name in chosen for part in GROUPS.get(name, [name])))

    return names


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "test/bench/run", description="Measures postern beside the proxies that are installed.",
        epilog="Exits 1 if a run of postern fails or a growth check misses its target, and 2 if "
               "nothing could be measured. Logs go to $TMPDIR, and take up to 3 GiB at a time.")
    parser.add_argument("postern", type=Path, metavar="PATH/TO/postern", help="a release build")
    parser.add_argument("--only", type=names_from(PROXIES), metavar="PROXY,...",
                        help=f"of {', '.join(PROXIES)}; postern-none stores no bodies, and runs "
                             "only if it is named")
    parser.add_argument("--workloads", type=names_from([*GROUPS, *WORKLOADS, *CHECKS]),
                        metavar="W,...", default=[*WORKLOADS, *CHECKS], help="; ".join(
                            f"{group}, or any of {', '.join(parts)}"
                            for group, parts in GROUPS.items()))
    parser.add_argument("--seconds", type=float, default=1.0, metavar="N",
                        help="of measuring in each run, from 0.2 to 20 (default 1)")
    parser.add_argument("--rounds", type=int, default=3, metavar="N", help="(default 3)")
    parser.add_argument("--json", action="store_true", help="every round's figures, as JSON")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="also draw the comparison")
    options = parser.parse_args()
    if not options.postern.is_file() or not os.access(options.postern, os.X_OK):
        parser.error(f"{options.postern} is not a program")
    if not 0.2 <= options.seconds <= 20 or options.rounds < 1:
        parser.error("--seconds is from 0.2 to 20, and --rounds at least 1")
    if options.only and "postern" not in options.only and not WORKLOADS.keys() & options.workloads:
        parser.error("the growth checks are of postern, which --only leaves out")
    if options.chart and not WORKLOADS.keys() & options.workloads:
        parser.error(f"--chart needs one of the workloads {', '.join(WORKLOADS)}")
    if options.chart and (options.chart.is_dir() or not os.access(options.chart.parent, os.W_OK)):
        parser.error(f"{options.chart} cannot be written")
    return options


def find_proxies(options: argparse.Namespace, binary: Path) -> dict[str, str]:
    """The version of each that is to run."""
    versions = {}
    for name in options.only or ["postern", *PEERS]:
        program = shutil.which(PEERS[name].program if name in PEERS else str(binary))
        if program is not None:
            versions[name] = PROXIES[name].version(program)
        elif options.only:
            raise Failure(f"{PEERS[name].program} is not on PATH")
        else:
            print(f"{PEERS[name].program} is not on PATH, so {name} is left out", file=sys.stderr)
    return versions


def findings_of(name: str, rig: Rig) -> Iterator[Finding]:
    try:
        yield from CHECKS[name](rig)
    except Failure as failure:
        verdict = "skipped" if isinstance(failure, Skipped) else "FAILED"
        yield Finding(name, str(failure), "", verdict)


def run(options: argparse.Namespace, folder: Path) -> bool:
    def show(text: str) -> None:
        print(text, file=sys.stderr if options.json else sys.stdout, flush=True)

    binary = options.postern.resolve()
    versions = find_proxies(options, binary)
    rig = Rig(folder, binary, options.seconds, options.rounds)
    setting = {"machine": machine.description(), "descriptors": machine.raise_descriptor_limit(),
               "seconds": rig.seconds, "rounds": rig.rounds}
    show("{machine}; {descriptors:,} descriptors; {rounds} round(s) of {seconds:g} s"
         .format_map(setting))
    show(", ".join(f"{name} {version}" for name, version in versions.items()) + "\n")

    results, findings, other_work = {}, [], {}
    for name in options.workloads:
        others = machine.OtherWork()
        if name in WORKLOADS:
            results[name] = compare(rig, WORKLOADS[name], list(versions))
            show(report.table(name, results[name]))
            if options.chart:
                options.chart.write_text(report.chart(results), "utf-8")
        elif "postern" in versions:
            for finding in findings_of(name, rig):
                findings.append(finding)
                show(report.line(finding))
        other_work[name] = others.share()
        if other_work[name] > DISTURBED:
            show(f"(other work took {other_work[name]:.0%} of the cores meanwhile)")
        show("")
    if options.json:
        print(json.dumps({"v": 1, **setting, "versions": versions, "workloads": results,
                          "growth": findings, "other_work": other_work}, default=asdict, indent=2))
    return (all(finding.verdict in ("met", "skipped") for finding in findings)
            and not any(row.error for rows in results.values() for name, row in rows.items()
                        if issubclass(PROXIES[name], Postern)))


def main() -> int:
    options = parse_options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with tempfile.TemporaryDirectory(prefix="postern-bench.") as folder:
            return 0 if run(options, Path(folder)) else 1
    except Failure as failure:
        print(f"test/bench/run: {failure}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
