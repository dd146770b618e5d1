"""What a policy scans for does not leave, and the alert says what and where, but not the match."""

import base64
import gzip
import json
from contextlib import suppress

import pytest

from kit import HOST, KIB, MIB, OTHER, http2, websocket
from kit.bombs import BOMBS
from kit.message import CHUNKED, chunk, last_chunk, length
from kit.origin import echo
from kit.traffic import in_background, noise
from kit.waiting import until
from kit.websocket import CONTINUATION, PING, TEXT, frame, read, upgrade

CANARY = "CANARY-7f3a91c2e5d84b06"
TOKEN = "gh" + "p_" + "aB3" * 12
PAYLOAD = {"credentials": "block", "canaries": [CANARY], "patterns": {"ticket": "ACME-[0-9]{6}"}}
GZIP = ("Content-Encoding", "gzip")
AWS = ("Content-Encoding", "aws-chunked")


def alerts(proxy, count=1):
    found = proxy.log.wait("alert", count, kind="finding", session="agent")
    assert not any(secret.lower() in json.dumps(found).lower() for secret in (CANARY, TOKEN))
    return [(alert["finding"], alert["place"]) for alert in found]


def named_gzip(name):
    """An empty file whose name is in the gzip header."""
    plain = gzip.compress(b"")
    return plain[:3] + b"\x08" + plain[4:10] + name.encode() + b"\0" + plain[10:]


def aws_chunked(*parts):
    """As the AWS SDKs frame an upload."""
    return (b"".join(b"%x;chunk-signature=0a\r\n%s\r\n" % (len(part), part) for part in parts)
            + b"0\r\nx-amz-checksum-crc32:AAAAAA==\r\n\r\n")


@pytest.mark.parametrize("path, fields, body, expected", [
    ("/?q=" + "".join(f"%{ord(c):02x}" for c in CANARY), [], b"", ("canary/1", "url")),
    ("/", [("X-Note", CANARY.encode().hex())], b"", ("canary/1", "header X-Note")),
    ("/", [("User-Agent", f"{CANARY} (cut here)")], b"", ("canary/1", "header User-Agent")),
    ("/", [(CANARY, "1")], b"", ("canary/1", "header")),
    ("/", [("Authorization", "Basic " + base64.b64encode(f"me:{TOKEN}".encode()).decode())], b"",
     ("github-token", "header Authorization")),
    ("/", [], b'{"a":"see\\nACME-123456"}', ("ticket", "body")),
    ("/", [GZIP], gzip.compress(bytes(2 * MIB) + TOKEN.encode()), ("github-token", "body")),
    ("/", [GZIP], named_gzip(CANARY), ("canary/1", "body")),
    ("/", [AWS], aws_chunked(CANARY[:9].encode(), CANARY[9:].encode()), ("canary/1", "body")),
], ids=["url", "hex", "edited", "name", "basic", "json", "gzip", "gzip-name", "aws"])
def test_finding_is_blocked(proxy, origin, path, fields, body, expected):
    proxy.start({"payload": PAYLOAD})
    response = proxy.client("https").post(path, body, fields)
    record = proxy.refused(response, 403, "payload_blocked")
    assert expected[0].encode() not in response.body
    assert alerts(proxy) == [expected]
    assert proxy.log.one("alert")["request"] == record["id"]
    origin.wait_until_alone()
    assert not any(request.whole for request in origin.requests)


@pytest.mark.parametrize("mode", ["inspect", "tunnel"])
def test_canary_in_a_name_is_not_looked_up(proxy, resolver, mode):
    proxy.start({"payload": PAYLOAD, "allow": [{"host": "*.example.test", "mode": mode}]})
    host = f"{CANARY}.example.test"
    client = proxy.client(host=host)
    proxy.refused(client.get() if mode == "inspect" else client.connect(f"{host}:443"),
                  403, "payload_blocked")
    assert alerts(proxy) == [("canary/1", "url")]
    assert not resolver.queries


@pytest.mark.parametrize("in_trailer", [False, True])
def test_upload_streams_until_the_match_is_about_to_be_whole(proxy, origin, in_trailer):
    proxy.start({"payload": PAYLOAD})
    client, start = proxy.client(), noise(MIB) + CANARY[:-1].encode()
    client.begin("POST", "/up", [CHUNKED])
    client.send(chunk(start))
    until(lambda: origin.request("/up").body == start, "the start to pass")
    client.send(last_chunk([("X-Sum", CANARY)]) if in_trailer else chunk(CANARY[-1:].encode()))
    proxy.refused(client.response(), 403, "payload_blocked")
    origin.wait_until_alone()
    assert origin.requests[0].body == start and not origin.requests[0].whole
    assert alerts(proxy) == [("canary/1", "trailer X-Sum" if in_trailer else "body")]


def test_last_byte_waits_for_what_only_the_end_shows(proxy, origin):
    proxy.start({"payload": {"patterns": {"last": "secret$"}}})
    peer = http2.connect(proxy)
    number = peer.open("/up", [("content-length", "8")], "POST")
    peer.send_body(number, b"a secret", end=False)
    until(lambda: origin.request("/up").body == b"a secre", "all but one byte to pass")
    peer.send_body(number, b"")
    assert peer.finish(number).get("postern-reason") == "payload_blocked"
    origin.wait_until_alone()
    assert origin.requests[0].body == b"a secre" and alerts(proxy) == [("last", "body")]


@pytest.mark.threads
def test_harmless_uploads_pass_whole_and_side_by_side(proxy, origin):
    proxy.start({"payload": PAYLOAD})
    origin.default = echo
    image = base64.b64encode(noise(MIB))
    bodies = [(image, []), (gzip.compress(image, 1), [GZIP]),
              (gzip.compress(bytes(8 * MIB)), [GZIP]), (aws_chunked(image, b"a", image), [AWS])]
    clients = [proxy.client("https") for _ in bodies]
    for client, (body, fields) in zip(clients, bodies):
        message = client.head("POST", "/", [*fields, length(len(body))]) + body
        in_background(lambda client=client, message=message: client.send(message))
    assert [client.response().body for client in clients] == [body for body, _ in bodies]
    assert not proxy.log.records("alert")


@pytest.mark.parametrize("body, coding, status, cause", [
    (gzip.compress(bytes(2 * MIB)), "gzip", 413, "expands beyond limits.inspect"),
    (gzip.compress(b"hello")[:-4], "gzip", 403, "ends early"),
    (b"hello", "gzip", 403, "corrupt"),
    (b"5\r\nhello, and more\r\n", "aws-chunked", 403, "corrupt"),
    (b"5\r\nhello\r\n", "aws-chunked", 403, "ends early"),
    (b"hello", "lzma", 403, "is not gzip, deflate, br or zstd"),
], ids=["bomb", "cut", "corrupt", "aws-corrupt", "aws-cut", "unknown"])
def test_body_that_cannot_be_read_is_refused(proxy, origin, body, coding, status, cause):
    proxy.start({"payload": PAYLOAD}, limits={"inspect": "1MiB"})
    response = proxy.client().post("/", body, [("Content-Encoding", coding)])
    record = proxy.refused(response, status, "too_large" if status == 413 else "payload_blocked")
    assert cause in record["detail"] and cause.encode() in response.body
    assert not any(request.whole for request in origin.requests)


@pytest.mark.parametrize("coding", ["br", "zstd"])
def test_decoders_window_counts_as_soon_as_it_is_claimed(proxy, coding):
    """The first few bytes claim all of it, and give out little or nothing."""
    proxy.start({"payload": PAYLOAD}, limits={"inspect": "1MiB", "inspect_total": "8MiB"})
    client = proxy.client()
    client.send(client.head("POST", "/", [("Content-Encoding", coding), CHUNKED])
                + chunk(BOMBS[coding][:14]))
    proxy.refused(client.response(), 429, "inspection_busy")


@pytest.mark.long
def test_many_bodies_that_expand_do_not_hold_up_another_request(proxy, origin):
    """If each had a share of every turn, they would all be through in about 50."""
    proxy.start({"payload": PAYLOAD, "limits": {"rate": "unlimited"}}, workers=1,
                limits={"inspect": "8MiB"})
    peer, client = http2.connect(proxy), proxy.client()
    numbers = [peer.open("/", [("content-encoding", "gzip")], "POST") for _ in range(250)]
    until(lambda: len(origin.requests) == len(numbers), "the heads to arrive")
    peer.wire.send(b"".join(http2.frame(http2.DATA, 0, n, BOMBS["gzip"]) for n in numbers))
    assert {client.get().status for _ in range(60)} == {200}
    assert not proxy.log.records("response", reason="too_large")


def test_alert_lets_it_pass_and_is_raised_once(proxy, origin):
    proxy.start({"payload": {"credentials": "alert"}})
    assert proxy.client().post("/", f"{TOKEN} {TOKEN.encode().hex()}".encode()).status == 200
    proxy.stop()
    assert alerts(proxy) == [("github-token", "body")]


def test_rule_may_overlook_a_format_and_what_postern_adds_or_strips_is_not_scanned(proxy, origin):
    proxy.start({"payload": PAYLOAD, "allow": [
        {"host": HOST, "payload": {"ignore": "github-*"}},
        {"host": OTHER, "headers": {"set": {"X-Key": TOKEN}}}]})
    assert proxy.client().get("/", [("Authorization", TOKEN)]).status == 200
    assert proxy.client(host=OTHER).get("/", [("Referer", CANARY)]).status == 200
    proxy.refused(proxy.client(host=OTHER).get("/", [("X-Own", TOKEN)]), 403, "payload_blocked")
    proxy.refused(proxy.client().get(f"/{CANARY}"), 403, "payload_blocked")
    assert alerts(proxy, 2) == [("github-token", "header X-Own"), ("canary/1", "url")]


def test_credentials_that_the_gate_adds_or_drops_are_no_findings(proxy, origin):
    proxy.env["KEY"] = TOKEN
    rule = {"host": HOST, "credential": {"secret": "key", "query": "key"},
            "json": {"at": "/a", "never": "b"}}
    proxy.start({"payload": PAYLOAD, "allow": [rule]}, secrets={"key": {"env": "KEY"}})
    client, foreign = proxy.client("https"), TOKEN.replace("3", "4")
    assert client.post(f"/?key={foreign}", b"{}", [("Authorization", foreign)]).status == 200
    assert origin.requests[0].target == f"/?key={TOKEN}"
    proxy.refused(client.get(f"/?note={foreign}"), 403, "payload_blocked")
    assert alerts(proxy) == [("github-token", "url")]


def test_grant_is_scanned_too(proxy):
    proxy.start({"payload": PAYLOAD})
    rule = {"host": OTHER, "payload": {"ignore": "npm-token"}}
    proxy.call("POST", "/v1/sessions/agent/grants", {"allow": rule, "ttl": "1m", "reason": "test"},
               status=201)
    for secret in (CANARY, TOKEN):
        proxy.refused(proxy.client(host=OTHER).get(f"/{secret}"), 403, "payload_blocked")


def test_canary_in_a_denied_request_raises_the_alert(proxy, scheme):
    proxy.start({"payload": PAYLOAD})
    response = proxy.client(scheme, OTHER).post("/", f"{CANARY} {TOKEN}".encode())
    proxy.refused(response, 403, "host_not_allowed")
    assert alerts(proxy) == [("canary/1", "body")]


@pytest.mark.parametrize("secret, reason", [(CANARY, "payload_blocked"),
                                            (TOKEN, "session_suspended")], ids=["blocks", "alerts"])
def test_finding_trips_a_tripwire(proxy, origin, secret, reason):
    proxy.start({"payload": {**PAYLOAD, "credentials": "alert"},
                 "tripwires": [{"findings": ["canary/*", "github-token"], "action": "suspend"}]})
    proxy.refused(proxy.client().get("/ACME-123456"), 403, "payload_blocked")
    proxy.refused(proxy.client().get(f"/{secret}"), 403, reason)
    proxy.refused(proxy.client().get(), 403, "session_suspended")
    assert [alert["action"] for alert in proxy.log.wait("alert", 2)] == ["alert", "suspend"]
    assert not origin.requests


@pytest.mark.parametrize("frames", [
    frame(bytes(40 * KIB) + CANARY[:9].encode(), final=False)
    + frame(CANARY[9:].encode(), CONTINUATION),
    frame(CANARY.encode(), PING),
], ids=["fragments", "ping"])
def test_websocket_is_cut_at_a_finding(proxy, origin, frames):
    origin.on("/ws", websocket.echo)
    proxy.start({"payload": PAYLOAD})
    client = upgrade(proxy.client())
    client.send(frame(b"harmless"))
    assert read(client) == (TEXT, True, b"harmless")
    with suppress(ConnectionError):
        client.send(frames)
    record = proxy.log.response("/ws")
    assert (record["outcome"], record["reason"]) == ("cut", "payload_blocked")
    origin.wait_until_alone()
    assert origin.request("/ws").body == b"harmless" and alerts(proxy) == [("canary/1", "message")]


def test_by_default_a_resent_credential_passes_and_raises_one_alert(proxy, origin):
    proxy.start()
    client = proxy.client()
    assert client.request("GET", "/", [("Authorization", f"Bearer {TOKEN}")]).status == 200
    for turn in range(3):
        assert client.request("POST", "/", [], f"{TOKEN} {turn}".encode()).status == 200
    proxy.stop()
    assert alerts(proxy) == [("github-token", "body")]


@pytest.mark.parametrize("coding, body", [
    ("gzip", b"not gzip"), ("lzma", b"unknown"), ("gzip", gzip.compress(b"cut short")[:-4]),
    ("gzip", gzip.compress(bytes(4 * MIB)))], ids=["broken", "unknown", "short", "large"])
def test_by_default_a_body_that_cannot_be_scanned_passes(proxy, origin, coding, body):
    origin.on("/echo", echo)
    proxy.start(limits={"inspect": "1MiB"})
    client = proxy.client()
    assert client.request("POST", "/echo", [("Content-Encoding", coding)], body).body == body


def test_session_token_in_a_prompt_is_a_finding(proxy):
    proxy.start()
    proxy.client().post("/", b"https_proxy=http://agent:pst_" + b"5a" * 24 + b"@gateway:3128")
    assert alerts(proxy) == [("postern-token", "body")]
