"""A secret that postern holds does not reach a host that is not its own, or outlive its rule."""

import base64
import gzip
import subprocess
import threading
import time
import urllib.parse

import pytest

from kit import HOST, KIB, MIB, OTHER, http2, websocket
from kit.message import CHUNKED, chunk, head, last_chunk, length
from kit.traffic import noise
from kit.waiting import PATIENCE, until

KEY = "held-key-4f9a7c21d0b84e55"
SECRET, STARS = KEY.encode(), b"*" * len(KEY)
RULE = {"host": HOST, "credential": "key"}
GZIP = [("Content-Encoding", "gzip")]


def start(proxy, *rules, **settings):
    proxy.env["REAL_KEY"] = KEY
    proxy.start({"allow": list(rules) or [RULE, OTHER]}, secrets={"key": {"env": "REAL_KEY"}},
                **settings)


def alerts(proxy):
    proxy.stop()
    assert SECRET not in proxy.log.everything()
    return [alert["detail"] for alert in proxy.log.records("alert", kind="secret")]


def logged_body(proxy, ending="/up"):
    return proxy.audit("body", proxy.log.response(ending)["id"], "request", "--raw").stdout


def test_every_part_of_a_request_is_starred_and_logged_as_it_left(proxy, origin):
    start(proxy)
    client = proxy.client(host=OTHER)
    client.begin("POST", f"/up?q={KEY}", [("X-Note", KEY), CHUNKED])
    client.send(chunk(b"a " + SECRET[:7]) + chunk(SECRET[7:] + b" b") + last_chunk([("X-T", KEY)]))
    assert client.response().status == 200
    got, stars = origin.requests[0], STARS.decode()
    assert (got.target, got.get("X-Note"), got.trailers) == (f"/up?q={stars}", stars,
                                                             [("X-T", stars)])
    assert got.body == logged_body(proxy, stars) == b"a " + STARS + b" b"
    assert alerts(proxy) == [f"the secret key in the {place}; starred"
                             for place in ("URL", "headers", "body", "trailers")]


@pytest.mark.parametrize("encode", [base64.b64encode, lambda text: text.hex().encode()],
                         ids=["base64", "hex"])
def test_usual_encodings_are_starred(proxy, origin, encode):
    start(proxy)
    proxy.client(host=OTHER).post("/", encode(b"KEY=" + SECRET))
    assert origin.requests[0].body.count(b"*") >= len(KEY) and len(alerts(proxy)) == 1


@pytest.mark.parametrize("cut", [1, 9, len(KEY) - 1])
def test_after_a_pause_the_rest_is_starred_and_the_log_has_what_left(proxy, origin, cut):
    start(proxy)
    client = proxy.client(host=OTHER)
    client.begin("POST", "/up", [length(len(KEY))])
    client.send(SECRET[:cut])
    until(lambda: origin.request("/up").body == SECRET[:cut], "the first part")
    client.send(SECRET[cut:])
    assert client.response().status == 200
    assert origin.requests[0].body == logged_body(proxy) == SECRET[:cut] + STARS[cut:]
    assert len(alerts(proxy)) == 1


def test_own_host_gets_it_as_sent_and_one_with_another_credential_does_not(proxy, origin):
    proxy.env.update(REAL_KEY=KEY, SECOND="the-second-value")
    proxy.start({"allow": [RULE, {"host": OTHER, "credential": "second"}]},
                secrets={"key": {"env": "REAL_KEY"}, "second": {"env": "SECOND"}})
    proxy.client("https").post("/", SECRET)
    proxy.client("https", OTHER).post("/", SECRET)
    assert [request.body for request in origin.requests] == [SECRET, STARS]
    assert len(alerts(proxy)) == 1


def test_own_hosts_body_is_logged_without_it_wherever_the_reads_end(proxy, origin):
    start(proxy)
    for shift in (0, 8, 16):
        body = b"." * shift + (SECRET + b".") * 8000
        assert proxy.client().post(f"/{shift}", body).status == 200
        assert origin.request(f"/{shift}").body == body
        assert set(logged_body(proxy, f"/{shift}")) == set(b"*.")


@pytest.mark.parametrize("shift", [0, 13])
def test_own_hosts_message_is_logged_without_it_wherever_the_pieces_end(proxy, origin, shift):
    origin.default = websocket.echo
    start(proxy)
    client, message = websocket.upgrade(proxy.client()), b"." * shift + (SECRET + b".") * 3000
    client.send(websocket.frame(message))
    until(lambda: origin.requests[0].body == message, "the message")
    client.close()
    proxy.stop()
    logged = b"".join(proxy.log.content(record["body"])
                      for record in proxy.log.records("message", **{"from": "client"}))
    assert logged == message.replace(SECRET, STARS)


def test_what_cannot_be_starred_is_refused_and_a_denied_attempt_is_news(proxy, origin):
    start(proxy, "*.example.test")
    odd = urllib.parse.quote(KEY).replace("y", "%79")
    proxy.refused(proxy.client(host=f"{KEY}.example.test").get(), 403, "payload_blocked")
    proxy.refused(proxy.client().get(f"/?q={odd}"), 403, "payload_blocked")
    proxy.refused(proxy.client(host="no.test").post("/", SECRET), 403, "host_not_allowed")
    assert not origin.requests
    assert alerts(proxy) == [f"the secret key in the {place}; stopped"
                             for place in ("host name", "URL", "body")]


@pytest.mark.parametrize("host, lines", [(HOST, 1), (OTHER, 30000)])
@pytest.mark.parametrize("coding", ["gzip", "zstd"])
def test_compressed_conversation_goes_on_starred(proxy, origin, coding, host, lines):
    def convert(data, *flags):
        return subprocess.run([coding, "-c", *flags], input=data, capture_output=True,
                              check=True).stdout

    start(proxy)
    text = b"".join(b"line %d\n" % (number * number) for number in range(lines))
    body = convert(SECRET + text + SECRET)
    assert proxy.client(host=host).post("/up", body, [("Content-Encoding", coding)]).status == 200
    assert convert(origin.requests[0].body, "-d") == STARS + text + STARS
    assert logged_body(proxy) == origin.requests[0].body
    assert [detail.split(" in ")[1] for detail in alerts(proxy)] == ["the encoded body; starred"]


@pytest.mark.parametrize("host", [HOST, OTHER, "no.test"])
def test_encoded_body_too_long_to_star_neither_leaves_nor_is_stored(proxy, origin, host):
    start(proxy)
    body = gzip.compress(bytes(8 * MIB) + SECRET)
    assert proxy.client(host=host).post("/up", body, GZIP).status == 403
    proxy.stop()
    stored = proxy.audit("body", proxy.log.request("/up")["id"], "request", status=None).stdout
    assert not stored and not any(request.body for request in origin.requests)


def test_encoded_body_without_it_passes_as_it_came(proxy, origin):
    start(proxy)
    body = gzip.compress(noise(400 * KIB) + bytes(4 * MIB))
    assert proxy.client(host=OTHER).post("/up", body, GZIP).status == 200
    assert origin.requests[0].body == logged_body(proxy) == body and not alerts(proxy)


@pytest.mark.parametrize("before", [0, 16 * KIB - 9, 40 * KIB])
def test_websocket_message_is_starred(proxy, origin, before):
    origin.default = websocket.echo
    start(proxy)
    client = websocket.upgrade(proxy.client(host=OTHER))
    client.send(websocket.frame(b"." * before + SECRET[:12], final=False)
                + websocket.frame(SECRET[12:] + b"!", websocket.CONTINUATION))
    echoed, is_final = b"", False
    while not is_final:
        _, is_final, payload = websocket.read(client)
        echoed += payload
    client.close()
    assert echoed == b"." * before + STARS + b"!"
    assert alerts(proxy) == ["the secret key in the message; starred"]


def test_another_sessions_secret_and_the_webhooks_are_starred(proxy, origin):
    hook = "hook-0123456789abcdef"
    proxy.start({"allow": [OTHER]}, alerts={"webhook": f"https://{HOST}/notifications/{hook}"})
    proxy.create(name="job", policy="main", secrets={"own": {"value": KEY, "hosts": OTHER}})
    proxy.client(host=OTHER).post("/up", f"{KEY} notifications {hook}".encode())
    assert origin.request("/up").body == STARS + b" notifications " + b"*" * len(hook)
    until(lambda: origin.request(f"/notifications/{hook}"), "the alert at the webhook")
    assert alerts(proxy) == ["a secret in the body; starred"]
    origin.requests[:] = [origin.request("/up")]  # the log does not cover the webhook's own


@pytest.mark.parametrize("rule, secret, sent", [
    ({"host": HOST}, {"env": "REAL_KEY"}, []),
    (RULE, {"env": "REAL_KEY", "hosts": OTHER}, []),
    (RULE, {"command": "echo the-next-value"}, ["Bearer the-next-value"]),
], ids=["withdrawn", "narrowed", "rotated"])
def test_request_that_waited_follows_the_latest_rule_and_secret(proxy, origin, rule, secret, sent):
    proxy.env["REAL_KEY"] = KEY
    proxy.start({"allow": [OTHER], "ask": [RULE]}, secrets={"key": {"env": "REAL_KEY"}})
    client = proxy.client("https")
    client.begin("GET", "/")
    question = until(lambda: proxy.call("GET", "/v1/approvals")["approvals"], "the question")[0]
    proxy.configure({"allow": [OTHER], "ask": [rule]}, secrets={"key": secret})
    proxy.call("POST", "/v1/reload")
    proxy.call("POST", f"/v1/approvals/{question['id']}", {"decision": "allow", "scope": "host"})
    assert client.response().status == (200 if sent else 503)
    assert [request.get("Authorization") for request in origin.requests] == sent


def test_second_try_does_not_send_a_withdrawn_credential(proxy, origin):
    withdrawn = threading.Event()

    def hang_up(request):
        withdrawn.wait(PATIENCE)
        request.wire.close()

    origin.on("/again", hang_up)
    start(proxy)
    client = proxy.client("https")
    client.get()
    client.begin("GET", "/again")
    until(lambda: len(origin.requests) == 2, "the first try, on the kept connection")
    proxy.configure({"allow": [HOST]}, secrets={"key": {"env": "REAL_KEY"}})
    proxy.call("POST", "/v1/reload")
    withdrawn.set()
    assert (client.response().status, len(origin.requests)) == (503, 2)


def test_credential_withdrawn_during_the_dial_is_not_sent(proxy, origin, resolver, monkeypatch):
    asked, withdrawn, reply = threading.Event(), threading.Event(), resolver._reply

    def reply_late(query):
        asked.set()
        withdrawn.wait(PATIENCE)
        return reply(query)

    start(proxy)
    monkeypatch.setattr(resolver, "_reply", reply_late)
    client = proxy.client("https")
    client.begin("GET", "/")
    assert asked.wait(PATIENCE)
    proxy.configure({"allow": [HOST]}, secrets={"key": {"env": "REAL_KEY"}})
    proxy.call("POST", "/v1/reload")
    withdrawn.set()
    assert (client.response().status, origin.requests) == (503, [])


def test_values_stay_masked_through_rotations_even_in_an_older_exchange(proxy, origin):
    values = [f"rotated-value-{number:02}" for number in range(20)]
    rotated = threading.Event()

    def tell(request):
        request.wire.send(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        rotated.wait(PATIENCE)
        request.wire.send(chunk(" ".join([KEY, *values]).encode()) + last_chunk())

    origin.on("/history", tell)
    start(proxy)
    login = proxy.create(name="job", policy="main", secrets={"key": {"value": KEY}})
    early = proxy.client("https", login=login)
    early.begin("GET", "/history")
    until(lambda: origin.requests, "the request")
    for value in values:
        proxy.call("PATCH", "/v1/sessions/job", {"secrets": {"key": {"value": value}}})
    proxy.call("POST", "/v1/reload")
    rotated.set()
    for response in (early.response(), proxy.client("https", login=login).get("/history")):
        assert set(response.body) == set(b"* ")


@pytest.mark.parametrize("name", ["https_proxy", "Https_Proxy", "SSL_CERT_FILE", "PATH", "HOME"])
def test_placeholder_cannot_replace_a_variable_that_the_sandbox_needs(proxy, name):
    proxy.start()
    said = proxy.call("POST", "/v1/sessions", status=400, body={
        "policy": "main", "secrets": {"key": {"value": KEY, "placeholder": name}}})
    assert f"the sandbox needs {name} as it is" in str(said)


@pytest.mark.parametrize("word", ["password", "application/json", HOST])
def test_ordinary_text_as_a_sessions_secret_spoils_no_other_sessions_traffic(proxy, origin, word):
    origin.serve("/up", word.encode())
    start(proxy)
    login = proxy.create(name="job", policy="main", secrets={"own": {"value": word}})
    assert proxy.client("https").post("/up", word.encode()).body == word.encode()
    assert logged_body(proxy) == word.encode()
    proxy.client(host=OTHER, login=login).post("/own", word.encode())
    assert [request.body for request in origin.requests] == [word.encode(), b"*" * len(word)]
    assert alerts(proxy) == ["the secret own in the body; starred"]


def fetch_in_two_parts(origin, client):
    def tell(request):
        request.wire.send(head("HTTP/1.1 103 Early Hints", [("X-Note", KEY)])
                          + head("HTTP/1.1 200 OK", [("X-Note", KEY), CHUNKED])
                          + chunk(b"a " + SECRET[:-1]))
        time.sleep(0.1)
        request.wire.send(chunk(SECRET[-1:] + b" " + SECRET[:5]) + last_chunk([("X-T", KEY)]))

    origin.on("/history", tell)
    client.begin("GET", "/history")
    assert client.response().status == 103
    return client.response()


@pytest.mark.parametrize("secrets", [{"key": {"env": "REAL_KEY"}}, {}], ids=["rule", "secret"])
def test_host_that_was_given_it_stays_masked_once_that_is_gone(proxy, origin, secrets):
    start(proxy)
    proxy.client("https").get()
    proxy.configure({"allow": [HOST]}, secrets=secrets)
    proxy.call("POST", "/v1/reload")
    response = fetch_in_two_parts(origin, proxy.client("https"))
    assert (response.get("X-Note"), response.body) == (STARS.decode(), b"a %s held-" % STARS)


def test_another_hosts_response_passes_as_it_came_and_is_logged_without_it(proxy, origin):
    start(proxy)
    response = fetch_in_two_parts(origin, proxy.client(host=OTHER))
    assert (response.get("X-Note"), response.body) == (KEY, b"a %s held-" % SECRET)
    assert proxy.log.content(proxy.log.response("/history")["body"]) == b"a %s held-" % STARS
    assert not alerts(proxy)


def test_secret_as_the_method_is_in_no_question(proxy):
    proxy.env["REAL_KEY"] = KEY
    proxy.start({"allow": [RULE], "ask": [OTHER]}, secrets={"key": {"env": "REAL_KEY"}},
                timeouts={"approval": "1ms"})
    peer = http2.connect(proxy, host=OTHER)
    assert peer.finish(peer.open(method=KEY, authority=OTHER)).get(":status") == "403"
    assert [each["method"] for each in proxy.call("GET", "/v1/approvals")["approvals"]] == [
        STARS.decode()]
