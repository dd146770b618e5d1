"""Checks that postern's costs stay flat as its work grows. Each gives figures with targets."""

import base64
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

from kit import GIB, KIB, MIB
from suite import Failure, Skipped, gist, machine
from suite.proxies import UNLIMITED, Postern
from suite.rig import HOST, OPENING, PORT, Clients, Load, Phase, Rig


@dataclass(frozen=True)
class Finding:
    what: str
    figure: str
    target: str
    verdict: str  # met, MISSED, FAILED or skipped


Check = Callable[[Rig], Iterator[Finding]]


def _judged(what: str, figure: str, target: str, is_met: bool) -> Finding:
    return Finding(what, figure, target, "met" if is_met else "MISSED")


def _against_base(what: str, base: Postern, grown: Postern, phase: Phase = Phase()) -> Finding:
    """Both run at once and take short turns, since a tenth is less than a machine drifts by."""
    def cost(proxy: Postern, load: Load) -> float:
        tally, cpu = proxy.measure(load, replace(phase, seconds=base.rig.seconds / 3))
        return cpu / tally.requests * 1e6

    with base.rig.origin(), base, grown, base.load() as base_load, grown.load() as grown_load:
        for proxy, load in (base, base_load), (grown, grown_load):
            load.run(replace(phase, each=proxy.clients.hosts // proxy.clients.count + 1))
        pairs = [(cost(base, base_load), cost(grown, grown_load))
                 for _ in range(2 * base.rig.rounds - 1)]
    ratio = median(after / before for before, after in pairs)
    before, after = map(median, zip(*pairs))
    return _judged(what, f"{ratio - 1:+.1%} ({after:.1f} µs against {before:.1f})", "+10%",
                   ratio <= 1.1)


def rules(rig: Rig) -> Iterator[Finding]:
    clients, quarter = Clients(64), range(25_000)
    policy = {
        "allow": [*(f"exact-{n}.example" for n in quarter),
                  *(f"*.below-{n}.example" for n in quarter),
                  *({"host": f"api-{n}.example", "paths": [f"/v{n}/**"]} for n in quarter),
                  Postern.rule()],
        "deny": [f"denied-{n}.example" for n in quarter]}
    yield _against_base("CPU a request with 100,000 rules", Postern(rig, clients),
                        Postern(rig, clients, policy))


def hosts(rig: Rig) -> Iterator[Finding]:
    """Every host has been met once before the measuring begins."""
    for what, clients, phase in [
            ("plain, kept alive", Clients(64, tls=False), Phase()),
            ("inspected, new connections", Clients(16), Phase(closes=True))]:
        yield _against_base(f"CPU a request over 10,000 hosts: {what}", Postern(rig, clients),
                            Postern(rig, replace(clients, hosts=10_000)), phase)


def _holding(rig: Rig, what: str, count: int, descriptors: int,
             hold: Callable[[Postern, Load], tuple[str, bool]]) -> Finding:
    limit = machine.raise_descriptor_limit()
    if limit < descriptors:
        raise Skipped(f"it needs {descriptors:,} descriptors, and the limit is {limit:,}")
    with rig.origin(), Postern(rig, Clients(count)) as proxy, proxy.load() as load:
        figure, is_held = hold(proxy, load)
    lost = sum(tally.dials for tally in load.tallies) - count
    return _judged(what, f"{lost} lost, {figure}, with a limit of {limit:,} descriptors",
                   "no error", is_held and lost == 0)


def idle(rig: Rig) -> Iterator[Finding]:
    def hold(proxy: Postern, load: Load) -> tuple[str, bool]:
        before = machine.resident(proxy.process.pid)
        proxy.measure(load, OPENING)
        each = (machine.resident(proxy.process.pid) - before) / proxy.clients.count
        load.run(OPENING)  # each must still answer
        return f"{each / KIB:.1f} KiB each", True

    # postern keeps a fifth of its descriptors for origins.
    yield _holding(rig, "15,000 idle inspected connections", 15_000, 19_200, hold)


def active(rig: Rig) -> Iterator[Finding]:
    def hold(proxy: Postern, load: Load) -> tuple[str, bool]:
        # The origin's connections open at the pace that the clients' did, and outlast that.
        pace = load.run(OPENING).seconds
        most = load.run(Phase(events=5, interval=0.35 * pace, ramp=pace)).most_open
        return f"{most:,} streaming at once", most == proxy.clients.count

    yield _holding(rig, "8,000 active inspected connections", 8000, 16_500, hold)


def _fill_log(proxy: Postern) -> list[Path]:
    """Has it write one whole file and most of the next, then gives the first more names."""
    def has_enough() -> bool:
        files = proxy.kit.log.files()
        return len(files) == 2 and files[1].stat().st_size >= 60 * MIB

    with proxy.rig.origin(), proxy.load() as load:
        while not has_enough():
            load.run(Phase(each=16))
            if len(proxy.kit.log.files()) > 2:
                raise Failure("the log's files are not of the size that this check expects")
    first = proxy.kit.log.files()[0]
    for n in range(2, 2 + 10 * GIB // first.stat().st_size):
        os.link(first, first.with_stem(f"{n:0{len(first.stem)}}"))
    return proxy.kit.log.files()


class _Unchecked(Postern):
    """For a log that repeats a file, and so is no chain."""

    def check(self) -> None:
        self.stop()


def start(rig: Rig) -> Iterator[Finding]:
    times = []
    with _Unchecked(rig, Clients(64, tls=False)) as proxy:
        files = _fill_log(proxy)
        for _ in range(rig.rounds):
            proxy.process.kill()
            proxy.process.wait()
            for path in files[0], files[-1]:
                with open(path, "rb") as file:
                    os.fsync(file)
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            times.append(proxy.start())
        size = sum(path.stat().st_size for path in files)
    yield _judged(f"a start after a crash, on {size / GIB:.1f} GiB of log",
                  f"{median(times):.2f} s", "1 s", median(times) < 1)


def _flooded(rig: Rig, what: str, policy: dict[str, object], status: int = 200) -> Finding:
    """The flood has an origin of its own, and both its ends give way to the quiet session's, so
    that the two meet only in postern."""
    token, meekly = "a-token-for-the-benchmark", ["chrt", "--idle", "0"]
    quiet = Clients(1, login="Basic " + base64.b64encode(f"quiet:{token}".encode()).decode())
    flood = Clients(64, origin=PORT + 3, status=status)
    proxy = Postern(rig, quiet, policies={"flood": {"allow": [Postern.rule()], **policy}},
                    sessions={"quiet": {"policy": "main", "token": token},
                              "flood": {"policy": "flood", "sources": ["127.0.0.1/32"]}})
    asking, rounds = Phase(seconds=rig.seconds, pause=0.001, ramp=0.1), []
    with (rig.origin(), rig.origin(flood.origin, meekly), proxy, proxy.load() as quiet_load,
          proxy.load(flood, meekly) as flood_load):
        quiet_load.run(OPENING)
        flood_load.run(Phase(seconds=0.3))
        for _ in range(rig.rounds):
            usual = proxy.measure(quiet_load, asking)[0].p99
            flood_load.begin(Phase(seconds=rig.seconds + 0.15))
            rounds.append((usual, quiet_load.run(asking).p99, flood_load.finish().rate))
    usual_p99, flooded_p99, rate = (median(column) for column in zip(*rounds))
    return _judged(f"a quiet session's p99 beside a flood: {what}",
                   f"{flooded_p99 / usual_p99:.1f} × ({flooded_p99:,.0f} µs against "
                   f"{usual_p99:,.0f}; {rate:,.0f} requests a second)", "3 ×",
                   flooded_p99 <= 3 * usual_p99)


def flood(rig: Rig) -> Iterator[Finding]:
    yield _flooded(rig, "default limits", {})
    yield _flooded(rig, "no rate limit", {"limits": UNLIMITED})
    yield _flooded(rig, "refused", {"deny": [{"host": HOST, "methods": ["GET"]}]}, status=403)


# The C library's and OpenSSL's locks, and the kernel's part in waiting for them. The kernel's own
# locks are left out: they are those of sockets and files.
_LOCK = re.compile(r"pthread_(mutex|rwlock|spin|cond)|lll_lock|CRYPTO_THREAD_\w*lock|futex")


def _profile(proxy: Postern, load: Load, phase: Phase) -> list[tuple[float, str]]:
    """The percentage of samples in each function, the largest first."""
    samples = proxy.folder / "perf.data"
    load.begin(replace(phase, seconds=phase.seconds + 0.5))
    try:
        for command in (["record", "--no-buildid", "-e", "cpu-clock", "-F", "5000", "-o", samples,
                         "-p", proxy.process.pid, "sleep", phase.seconds],
                        ["report", "--stdio", "--quiet", "--sort", "symbol", "-i", samples]):
            report = subprocess.run(["perf", *map(str, command)], capture_output=True, text=True,
                                    check=True).stdout
    except subprocess.CalledProcessError as error:
        raise Skipped(f"perf failed: {gist(error.stderr.encode())}") from None
    load.finish()
    shares = re.findall(r"^ *([\d.]+)% +\[.\] +(\S+)", report, re.MULTILINE)
    if not any(_LOCK.search(name) for _, name in shares):
        raise Skipped("perf cannot read the symbols; run it as root")
    return [(float(share), name) for share, name in shares]


def locks(rig: Rig) -> Iterator[Finding]:
    if shutil.which("perf") is None:
        raise Skipped("perf is not installed")
    for what, clients, phase in [("kept alive", Clients(64), Phase()),
                                 ("new connections", Clients(16), Phase(closes=True))]:
        with rig.origin(), Postern(rig, clients, workers=2) as proxy, proxy.load() as load:
            load.run(phase)
            profile = _profile(proxy, load, replace(phase, seconds=2 * rig.seconds))
        found = [(share, name) for share, name in profile if _LOCK.search(name)]
        total = sum(share for share, _ in found)
        yield _judged(f"the profile's share in locks, with two workers: {what}",
                      f"{total:.1f}% ({found[0][0]:.1f}% in {found[0][1]})", "1%", total < 1)


CHECKS: dict[str, Check] = {check.__name__: check
                            for check in (rules, hosts, idle, active, start, flood, locks)}
