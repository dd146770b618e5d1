"""How fast the kill switch is, and what sessions cost. Each case prints its figures, and then
fails if they miss the target. docs/performance.md has the method."""

import json
import os
import select
import socket
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

import pytest

from kit import HOST, KIB, network
from kit.message import CHUNKED, chunk, head, length
from kit.proxy import Proxy
from kit.traffic import in_parallel
from kit.waiting import PATIENCE
from suite import machine

PORT = 8000
POLICY = {"allow": [f"{HOST}:{PORT}"], "limits": {"rate": "unlimited"}}
SESSIONS = 10_000
STREAMS = 1000
ROUNDS = 5


def schedule(proxy):
    """Seconds that its threads have run, and that they have waited for a core."""
    rows = [path.read_text().split()
            for path in Path(f"/proc/{proxy.process.pid}/task").glob("*/schedstat")]
    return [sum(int(row[column]) for row in rows) / 1e9 for column in (0, 1)]


def resident(proxy):
    return machine.resident(proxy.process.pid)


@pytest.fixture(autouse=True)
def disturbance():
    """Wall times mean little if other work has the cores."""
    others = machine.OtherWork()
    time.sleep(0.5)
    print(f"\nother work was using {others.share():.0%} of the cores")


@contextmanager
def connection_to(proxy):
    folder = os.open(proxy.state, os.O_PATH)
    with closing(HTTPConnection("postern")) as connection:
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.connect(f"/proc/self/fd/{folder}/admin.sock")
        os.close(folder)
        yield connection


@contextmanager
def admin(proxy):
    """Calls on one kept connection, with none of the kit's checks."""
    with connection_to(proxy) as connection:
        def post(path, **fields):
            connection.request("POST", path, json.dumps(fields).encode())
            answer = json.load(connection.getresponse())
            assert "error" not in answer, answer
            return answer

        yield post


def make_sessions(proxy, count, callers=1):
    """Returns how many were made a second."""
    def make(caller):
        with admin(proxy) as post:
            for n in range(caller, count, callers):
                assert post("/v1/sessions", policy="main", labels={"task": f"task-{n}"})["durable"]

    began = time.monotonic()
    in_parallel(callers, make)
    return count / (time.monotonic() - began)


def open_stream(proxy, origin, listener, login):
    """An inspected download that has begun. Returns the sockets at its two ends."""
    client = proxy.client("https", port=PORT, login=login)
    client.begin("GET", "/stream")
    upstream = listener.accept()[0]
    upstream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    upstream = origin.tls.wrap_socket(upstream, server_side=True)
    upstream.recv(4 * KIB)
    upstream.sendall(head("HTTP/1.1 200 OK", [CHUNKED]) + chunk(b"first"))
    client.read_through(b"first")
    return client.sock, upstream


def time_a_cut(proxy, sockets):
    """Milliseconds from the call until every socket has closed, and until the answer."""
    with select.epoll() as poller, admin(proxy) as post:
        for sock in sockets:
            poller.register(sock, select.EPOLLRDHUP | select.EPOLLONESHOT)
        assert not poller.poll(0)

        def await_closing():
            left = len(sockets)
            while left:
                closed = poller.poll(PATIENCE, left)
                assert closed, f"{left} sockets stayed open"
                left -= len(closed)

        def finish(job):
            if job == 0:
                await_closing()
            else:
                post("/v1/suspend", labels={"team": "red"})
            return (time.monotonic() - began) * 1000

        began = time.monotonic()
        return in_parallel(2, finish)


def test_cutting_streams(proxy, origin):
    proxy.start(POLICY)
    logins = [proxy.create(labels={"team": "red"}) for _ in range(10)]
    times = []
    with network.listener(network.ORIGIN_V4, PORT) as listener:
        for _ in range(ROUNDS):
            sockets = [sock for n in range(STREAMS)
                       for sock in open_stream(proxy, origin, listener, logins[n % len(logins)])]
            before = schedule(proxy)
            cut, answered = time_a_cut(proxy, sockets)
            ran, waited = (1000 * (now - then) for now, then in zip(schedule(proxy), before))
            print(f"{STREAMS} streams cut in {cut:.1f} ms, answered in {answered:.1f} ms; "
                  f"postern ran {ran:.1f} ms and waited {waited:.1f} ms for a core")
            times.append(cut)
            for sock in sockets:
                sock.close()
            proxy.call("POST", "/v1/resume", {"labels": {"team": "red"}})
    proxy.log.wait("response", ROUNDS * STREAMS, outcome="cut")
    assert median(times) <= 50


@pytest.mark.parametrize("callers", [1, 8])
def test_making_sessions(proxy, callers):
    proxy.start(POLICY)
    memory, ran = resident(proxy), schedule(proxy)[0]
    rate = make_sessions(proxy, SESSIONS, callers)
    size = (resident(proxy) - memory) / SESSIONS / KIB
    cost = (schedule(proxy)[0] - ran) / SESSIONS * 1e6
    print(f"{callers} caller(s): {rate:.0f} sessions a second, {cost:.0f} us of CPU and "
          f"{size:.2f} KiB each")
    assert proxy.call("GET", "/v1/status")["sessions"]["active"] == SESSIONS + 1
    assert rate >= 500 and size <= 8


class Load:
    """Both ends of 64 kept connections. Each step sends a request on all, then answers all."""

    ANSWER = head("HTTP/1.1 200 OK", [length(KIB)]) + b"x" * (KIB - 1) + b"!"

    def __init__(self, proxy, listener):
        self.proxy = proxy
        login = proxy.create()
        self.clients = [proxy.client(port=PORT, login=login) for _ in range(64)]
        self.request = self.clients[0].head("GET", "/")
        self.upstreams = []
        self.step(lambda: self.upstreams.extend(listener.accept()[0] for _ in self.clients))

    def step(self, meanwhile=lambda: None):
        for client in self.clients:
            client.send(self.request)
        meanwhile()
        for upstream in self.upstreams:
            assert upstream.recv(4 * KIB)
        for upstream in self.upstreams:
            upstream.sendall(self.ANSWER)
        for client in self.clients:
            client.read_through(b"x!")

    def cost(self, seconds=1.0):
        """Microseconds of CPU a request, over a period that holds one pass of housekeeping."""
        ran, count, deadline = schedule(self.proxy)[0], 0, time.monotonic() + seconds
        while time.monotonic() < deadline:
            self.step()
            count += len(self.clients)
        return (schedule(self.proxy)[0] - ran) / count * 1e6


def test_a_request_among_many_sessions(proxy, origin):
    settings = {"sessions": {}, "workers": 1, "audit": {"bodies": "hash"}}
    (proxy.folder / "crowded").mkdir()
    crowded = Proxy(proxy.binary, proxy.folder / "crowded", origin.ca.cert_path)
    crowded.address = ("127.0.0.1", 3129)
    proxy.start(POLICY, **settings)
    crowded.start(POLICY, **settings)
    try:
        make_sessions(crowded, SESSIONS - 1, callers=8)
        with network.listener(network.ORIGIN_V4, PORT) as listener:
            loads = Load(proxy, listener), Load(crowded, listener)
            costs = [[load.cost() for load in loads] for _ in range(3 * ROUNDS)]
        status = crowded.call("GET", "/v1/status")
    finally:
        crowded.stop()
    one, many = map(median, zip(*costs))
    ratio = median(second / first for first, second in costs)
    print(f"a request costs {one:.1f} us of CPU with one session and {many:.1f} us with "
          f"{SESSIONS}; in the median pair of rounds, {ratio - 1:+.1%}")
    assert (status["sessions"]["active"], status["denials"]) == (SESSIONS, 0)
    assert ratio <= 1.1
