"""curl works through postern with nothing but `postern env`, and shows why it is refused."""

import json

from kit import HOST, MIB, OTHER
from kit.origin import echo
from kit.sandbox import SESSIONS, TOKEN, Sandbox
from kit.traffic import noise


def test_upload_and_download(proxy, origin, scheme):
    proxy.start(sessions=SESSIONS)
    origin.default = echo
    sandbox, body = Sandbox(proxy), noise(2 * MIB)
    (sandbox.home / "up").write_bytes(body)
    sandbox.run("curl", "-fsS", "--expect100-timeout", "0.05", "-T", "up", "-o", "down",
                f"{scheme}://{HOST}/file")
    assert (sandbox.home / "down").read_bytes() == body
    assert proxy.log.request("/file")["session"] == "agent"
    assert proxy.log.content(proxy.log.request_body("/file")) == body


def test_refusal_is_printed(proxy, scheme):
    proxy.start(sessions=SESSIONS)
    answer = json.loads(Sandbox(proxy).run("curl", "-sS", f"{scheme}://{OTHER}/").stdout)
    assert answer["reason"] == "host_not_allowed" and OTHER in answer["error"]
    assert proxy.log.one("request", id=answer["id"])["decision"] == "deny"


def test_credentials_may_wait_for_the_challenge(proxy):
    proxy.start(sessions=SESSIONS)
    result = Sandbox(proxy).run("curl", "-fsS", "--proxy-anyauth", f"https://{HOST}/")
    assert result.stdout == "ok"
    challenged, accepted = proxy.log.records("request", method="CONNECT")
    assert (challenged["status"], accepted["decision"]) == (407, "allow")
    assert challenged["connection"] == accepted["connection"]


def test_token_with_reserved_characters_survives_env(proxy):
    proxy.start(sessions={"agent": {"policy": "main", "token": f"{TOKEN}:#@'%41"}})
    assert Sandbox(proxy).run("curl", "-fsS", f"https://{HOST}/odd").stdout == "ok"
    assert proxy.log.request("/odd")["session"] == "agent"
