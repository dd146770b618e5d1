"""After `kill -9` the log covers all that got out, and the next start mends it."""

import itertools
import random
from contextlib import suppress

import pytest

from kit import HOST, KIB, MIB
from kit.message import length
from kit.origin import echo, say_nothing
from kit.traffic import in_background, noise
from kit.waiting import until
from kit.wire import Cut


@pytest.mark.parametrize("size", [100, MIB])
def test_upload_in_flight_is_kept_and_closed_as_cut(proxy, origin, size):
    proxy.start()
    origin.default = say_nothing
    client, part = proxy.client(), noise(size)
    client.begin("PUT", "/upload", [length(2 * size)])
    client.send(part)
    until(lambda: origin.request("/upload").body == part, "the first half to arrive")
    proxy.crash()
    proxy.serve()

    record = proxy.log.response("/upload")
    assert (record["outcome"], record["request_body"]["complete"]) == ("cut", False)
    assert proxy.log.content(record["request_body"]) == part
    proxy.log.one("recovery")


def test_only_unread_tunnels_are_closed_by_a_record(proxy):
    proxy.start({"allow": [{"host": HOST, "mode": "tcp", "ports": [80]}, f"{HOST}:443"]})
    proxy.client("https")
    assert proxy.client().connect(f"{HOST}:80").status == 200
    proxy.crash()
    proxy.serve()
    assert proxy.log.one("response", outcome="cut")["url"] == f"{HOST}:80"


def test_torn_last_line_is_mended(proxy):
    proxy.start()
    proxy.client().get("/before")
    proxy.log.response("/before")
    proxy.crash()
    with open(proxy.log.files()[-1], "ab") as file:
        file.write(b'{"v":1,"seq":99,"ti\xe2\x82')
    proxy.serve()
    assert proxy.client().get("/after").body == b"ok"
    assert proxy.log.one("recovery")["seq"] < proxy.log.request("/after")["seq"]


def test_recovery_reads_only_the_last_file(proxy, origin):
    proxy.start(audit={"rotate": "64KiB"})
    origin.on("/open", say_nothing)
    proxy.client().begin("GET", "/open")
    origin.request("/open")
    client = proxy.client()
    for _ in range(20):
        client.post("/busy", b"x" * 10 * KIB)
    proxy.log.wait("response", 20)
    proxy.crash()

    earlier = {file: file.read_bytes() for file in proxy.log.files()[:-1]}
    assert earlier
    for file in earlier:
        file.write_bytes(b"unreadable")
    proxy.serve()
    for file, content in earlier.items():
        file.write_bytes(content)
    assert proxy.log.outcome("/open") == "cut"


@pytest.mark.threads
def test_kills_under_load_leave_every_byte_that_got_out_on_record(proxy, origin):
    rng, numbers = random.Random(7), itertools.count()

    def upload_until_cut(client):
        with suppress(Cut):
            for number in itertools.islice(numbers, 1000):
                client.post(f"/{number}", noise((300, 20 * KIB, 150 * KIB)[number % 3], number))

    proxy.configure({"limits": {"rate": "unlimited"}}, audit={"rotate": "64KiB"})
    origin.default = echo
    for _ in range(4):
        proxy.serve()
        goal = len(origin.requests) + rng.randint(5, 60)
        clients = [proxy.client() for _ in range(6)]
        senders = [in_background(lambda c=client: upload_until_cut(c)) for client in clients]
        until(lambda: len(origin.requests) >= goal, "some load")
        proxy.crash()
        for sender in senders:
            sender.join()
    origin.wait_until_alone()
    proxy.serve()

    kept = {record["url"]: record[name] for event, name in
            [("request", "body"), ("response", "request_body")]
            for record in proxy.log.records(event) if name in record}
    for request in origin.requests:
        if request.body:
            body = proxy.log.content(kept[f"http://{HOST}{request.path}"])
            assert body.startswith(request.body), request.path
