"""How fast a change reaches a fleet, how well its rates hold, and what it costs. Each case prints
its figures, and then fails if they miss the target. docs/performance.md has the method."""

import select
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import pytest

from kit import KIB, MIB, network
from kit.fleet import FACTS, is_ready
from kit.traffic import in_parallel
from kit.waiting import PATIENCE, until
from suite import machine
from test_control import (POLICY, PORT, Load, connection_to, disturbance,  # noqa: F401
                          open_stream, resident, schedule)

REVOCATIONS = 100
SESSIONS = 100_000
VOUCHED = "fleet/vouched"


def stop_unchecked(*nodes):
    """Checking their logs would take far longer than making them did."""
    for node in nodes:
        node.stop()
        node.has_served = False


def test_a_revocation_reaches_every_node(fleet, origin):
    nodes = fleet.start(POLICY, stale="10s")
    times = []
    with network.listener(network.ORIGIN_V4, PORT) as listener:
        for number in range(REVOCATIONS):
            login = nodes[0].create(name=f"job-{number}")
            with ExitStack() as stack, select.epoll() as poller:
                sockets = [stack.enter_context(sock) for node in nodes
                           for sock in open_stream(node, origin, listener, login)]
                for sock in sockets:
                    poller.register(sock, select.EPOLLRDHUP | select.EPOLLONESHOT)
                assert not poller.poll(0)
                wire = stack.enter_context(connection_to(nodes[number % 3]))
                began = time.monotonic()
                wire.request("DELETE", f"/v1/sessions/job-{number}")
                for _ in sockets:
                    assert poller.poll(PATIENCE, 1), "a socket stayed open"
                times.append((time.monotonic() - began) * 1000)
                assert wire.getresponse().status == 200
    print(f"streams on all three nodes are cut in {median(times):.1f} ms at the median, and "
          f"{max(times):.1f} ms at worst")
    assert max(times) <= 200


@pytest.mark.parametrize("wait", ["4s", "0s"])
@pytest.mark.parametrize("callers", [(4, 4, 4), (10, 1, 1), (12, 0, 0)], ids=str)
def test_a_rate_over_three_nodes(fleet, origin, callers, wait):
    """The first second uses up the burst, and is not counted."""
    def call(node):
        client, passed = node.client(), 0
        while time.monotonic() < began + seconds:
            is_allowed = client.get().status == 200
            passed += is_allowed and began <= time.monotonic() < began + seconds
            time.sleep(0 if is_allowed else 0.02)
        return passed

    rate, seconds = 100, 5
    nodes = fleet.start({"limits": {"rate": f"{rate}/s", "burst": 30, "wait": wait}})
    places = [node for node, count in zip(nodes, callers) for _ in range(count)]
    began = time.monotonic() + 1
    measured = sum(in_parallel(len(places), lambda n: call(places[n]))) / seconds
    print(f"callers {callers}, wait {wait}: {measured:.1f} requests a second against {rate}")
    assert abs(measured / rate - 1) <= 0.1


@pytest.mark.parametrize("limits", [
    {"rate": "unlimited"}, {"rate": "100000/s", "upload": "1TB", "download": "1TB"}],
    ids=["no limits", "a rate and budgets"])
def test_a_request_in_a_fleet(fleet, proxy, limits):
    settings = {"sessions": {}, "workers": 1, "audit": {"bodies": "hash"}}
    policy = {**POLICY, "limits": limits}
    proxy.address = ("127.0.0.1", 3140)
    proxy.start(policy, **settings)
    node = fleet.start(policy, stale="10s", **settings)[0]
    with network.listener(network.ORIGIN_V4, PORT) as listener:
        loads = Load(proxy, listener), Load(node, listener)
        costs = [[load.cost() for load in loads] for _ in range(15)]
    alone, among = map(median, zip(*costs))
    ratio = median(second / first for first, second in costs)
    print(f"{limits}: a request costs {alone:.1f} us of CPU alone and {among:.1f} us in a fleet; "
          f"in the median pair of rounds, {ratio - 1:+.1%}")
    assert node.call("GET", "/v1/status")["denials"] == 0
    stop_unchecked(proxy, node)
    assert ratio <= 1.05


def fill_store(fleet):
    """With copies of one real session, since making each by a call would take minutes."""
    node = fleet.nodes[0]
    made = node.call("POST", "/v1/sessions", {"name": "job-N", "policy": "main",
                                              "labels": {"task": "job-N"}}, status=201)
    own = made["session_id"]
    facts = {key: text for key, text in fleet.store.facts().items()
             if own in key and "/share." not in key}
    node.stop()
    for start in range(0, SESSIONS, 1000):
        fleet.store.ask("HSET", FACTS, *(
            word.replace(own, f"{number:024x}").replace("job-N", f"job-{number}")
            for number in range(start, start + 1000) for fact in facts.items() for word in fact))


def control_time(node):
    """Seconds that its control thread has run."""
    pid = node.process.pid
    return int(Path(f"/proc/{pid}/task/{pid}/schedstat").read_text().split()[0]) / 1e9


def longest_stint_until(node, is_over):
    """The most milliseconds that the control thread ran while a call, such as a stop, waited."""
    def probe():
        before = control_time(node)
        is_ready(node)
        stints.append(control_time(node) - before)
        return is_over()

    stints = []
    until(probe, "the fleet to settle", 10 * PATIENCE)
    return 1000 * max(stints)


def test_many_sessions(fleet):
    [node] = fleet.start(POLICY, count=1, sessions={}, stale="5m")
    memory = resident(node)
    fill_store(fleet)
    print(f"the store takes {machine.resident(fleet.store.process.pid) / MIB:.0f} MiB")
    began = time.monotonic()
    node.serve()
    stint = longest_stint_until(node, lambda: is_ready(node))
    print(f"a node reads it in {time.monotonic() - began:.1f} s, with {schedule(node)[0]:.1f} s of "
          f"CPU, holding a call for {stint:.0f} ms of that; it then takes "
          f"{(resident(node) - memory) / SESSIONS / KIB:.1f} KiB a session")
    assert node.call("GET", "/v1/status")["sessions"]["active"] == SESSIONS + 1

    began, ran = time.monotonic(), schedule(node)[0]
    fleet.store.restart()
    stint = longest_stint_until(node, lambda: fleet.store.ask("HEXISTS", FACTS, VOUCHED) == "1")
    print(f"it refills an empty store in {time.monotonic() - began:.1f} s, with "
          f"{schedule(node)[0] - ran:.1f} s of CPU, holding a call for {stint:.0f} ms of that; "
          f"its memory has peaked at {node.peak_memory() / MIB:.0f} MiB")
    assert int(fleet.store.ask("HLEN", FACTS)) > 2 * SESSIONS
    stop_unchecked(node)
