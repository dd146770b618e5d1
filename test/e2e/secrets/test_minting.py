"""Tokens that postern mints are shared, renewed, narrowed, revoked, recorded and never shown."""

import json
import time

import pytest

from kit import HOST, OTHER, aws
from kit.logins import LOGIN, TokenEndpoint, login_text
from kit.minting import (APP, BASE, CLIENT_SECRET, ENV, OAUTH, ROLE, Providers, google_account,
                         key_pem)
from kit.network import ORIGIN_V4
from kit.traffic import in_parallel
from kit.waiting import until

USES = {"allow": [{"host": HOST, "credential": "it"}]}
REFRESHED = {**OAUTH, "refresh_token": {"env": "REFRESH"}, "client_auth": "form"}
READ_ONLY = {"repositories": ["App"], "permissions": {"contents": "read"}}


@pytest.fixture
def providers(proxy, origin):
    proxy.env.update(ENV)
    (proxy.folder / "app.pem").write_text("\ufeff" + key_pem().replace("\n", "\r\n"))
    providers = Providers(origin)
    yield providers
    if proxy.process is not None:
        proxy.drop_clients()
        proxy.stop()
    providers.forget_requests()
    if proxy.has_served:
        assert b"REAL-" not in proxy.log.everything() + proxy.stderr.encode()


def sent(proxy, origin, login=None, path="/api"):
    """The token that the API gets, or None if postern refuses the request."""
    if proxy.client("https", login=login).get(path).get("Postern-Reason"):
        return None
    return [r for r in origin.requests if r.path == path][-1].get("Authorization")[7:]


def is_masked(proxy, origin, *values):
    origin.serve("/echo", " ".join(values).encode())
    return set(proxy.client("https").get("/echo").body) <= set(b"* ")


def test_one_token_serves_many_and_a_401_renews_it_once(proxy, origin, providers):
    providers.released.clear()
    proxy.configure(USES, secrets={"it": {"oauth": OAUTH}})
    proxy.run("check", "--config", proxy.config)
    assert proxy.explain("GET", f"https://{HOST}/")["decision"] == "allow" and not origin.requests
    proxy.serve()
    clients = [proxy.client("https") for _ in range(4)]
    for client in clients:
        client.send(f"GET /api HTTP/1.1\r\nHost: {HOST}\r\n\r\n".encode())
    proxy.call("POST", "/v1/reload")
    providers.released.set()
    assert {client.response("GET").status for client in clients} == {200}
    proxy.call("POST", "/v1/reload")
    first = sent(proxy, origin)
    assert providers.asked == {first: {"grant_type": "client_credentials", "scope": "read write"}}
    proxy.log.one("mint", action="mint", credential="it", kind="oauth", scope=OAUTH["scope"])

    origin.serve("/denied", b"no", status="401 Unauthorized")
    tokens = [sent(proxy, origin, path="/denied") for _ in range(4)]
    assert tokens == [first] + ["REAL-token-0002"] * 3 and len(providers.asked) == 2
    assert is_masked(proxy, origin, *tokens, CLIENT_SECRET)


def test_a_401_refreshes_a_login_once(proxy, origin, providers):
    endpoint = TokenEndpoint(origin)
    (proxy.folder / "login.json").write_text(login_text(left=3600))
    proxy.start(USES, secrets={"it": {"login": {**LOGIN, "file": "login.json"}}})
    origin.serve("/denied", b"no", status="401 Unauthorized")
    tokens = [sent(proxy, origin, path="/denied") for _ in range(3)]
    assert tokens == ["REAL-access-0", "REAL-access-1", "REAL-access-1"]
    assert len(endpoint.calls) == 1
    proxy.log.one("mint", kind="login")
    origin.requests[:] = [request for request in origin.requests if request.path != "/token"]


@pytest.mark.long
def test_renewal_comes_before_expiry_and_nothing_is_sent_after(proxy, origin, providers):
    providers.lifetime = 12  # a busy machine must get a request into its last quarter
    proxy.start(USES, secrets={"it": {"oauth": OAUTH}})
    first = sent(proxy, origin)
    providers.released.clear()
    until(lambda: sent(proxy, origin) == first and len(providers.asked) == 2, "a renewal")
    origin.serve("/provider/oauth", b"{}", status="500 Oops")
    providers.released.set()
    until(lambda: sent(proxy, origin) is None, "the expiry")
    asked = [request for request in origin.requests if request.path == "/provider/oauth"]
    last_use = max(r.arrived for r in origin.requests if r.path == "/api")
    assert last_use < asked[1].arrived + providers.lifetime
    before, began = len(origin.requests), time.time()
    assert [sent(proxy, origin) for _ in range(10)] == [None] * 10
    assert len(origin.requests) - before <= 2 + (time.time() - began) / 4


def test_failures_name_their_cause_and_quote_nothing(proxy, origin, providers):
    answers = {
        "moved": ("307 Moved", {}, "postern follows no redirect"),
        "polite": ("200 OK", {"error": "invalid_client"}, "200 and no token: invalid_client"),
        "echoing": ("400 Bad", {"error": CLIENT_SECRET}, "status 400 and no token\n"),
        "stale": ("200 OK", {"access_token": "REAL-too-old", "expires_in": 0}, "has no time left"),
        "split": ("200 OK", {"access_token": "REAL-one\r\nX: y"}, "cannot be used"),
    }
    for name, (status, body, _) in answers.items():
        origin.serve(f"/provider/{name}", json.dumps(body).encode(),
                     [("Location", f"{BASE}/oauth")], status)
    (proxy.folder / "client").write_text("REAL-from-a-file\n")
    secrets = {name: {"oauth": {**OAUTH, "token_url": f"{BASE}/{name}"}} for name in answers}
    secrets["it"] = {"oauth": {**OAUTH, "client_secret": {"file": "client"},
                               "refresh_token": {"file": "absent"}}}
    secrets["app"] = {"github_app": {**APP, "key": {"file": "client"}}}
    proxy.start({"allow": [{"host": HOST, "paths": "/api", "credential": "it"},
                           {"host": HOST, "paths": "/echo", "credential": "app"},
                           {"host": HOST, "paths": "/plain"}]}, secrets=secrets)
    proxy.refused(proxy.client("https").get("/api"), 503, "credential_unavailable")
    for cause in [cause for *_, cause in answers.values()] + ["refresh_token: ", "no private key"]:
        until(lambda: cause in proxy.stderr, cause)
    origin.serve("/plain", b"REAL-from-a-file")
    assert proxy.client("https").get("/plain").body == b"*" * 16
    assert not providers.asked and not proxy.log.records("mint")


def test_rotated_refresh_token_is_never_spent_twice(proxy, origin, providers):
    providers.released.clear()
    proxy.start(USES, secrets={"it": {"oauth": REFRESHED}})
    until(lambda: providers.spent, "the refresh")
    proxy.crash()
    proxy.serve()
    providers.released.set()
    assert sent(proxy, origin) == "REAL-token-0002"
    proxy.configure(USES, secrets={"it": {"oauth": REFRESHED, "hosts": [HOST]}})
    proxy.call("POST", "/v1/reload")
    logins = [proxy.create(secrets={"it": {"scope": "read"}}) for _ in range(3)]
    assert all(in_parallel(3, lambda i: sent(proxy, origin, logins[i])))
    assert sent(proxy, origin) and len(providers.spent) == 6
    assert [form["scope"] for form in providers.asked.values()].count("read") == 3
    assert is_masked(proxy, origin, "REAL-refresh-0", "REAL-refresh-6")


@pytest.mark.long
def test_refresh_token_is_not_spent_if_its_successor_could_not_be_kept(proxy, origin, providers):
    proxy.state.mkdir(mode=0o700)
    (proxy.state / "refresh-tokens").symlink_to(proxy.folder)
    proxy.start(USES, secrets={"it": {"oauth": REFRESHED}})
    assert sent(proxy, origin) is None and not providers.spent
    until(lambda: "cannot be kept in" in proxy.stderr, "the cause")
    (proxy.state / "refresh-tokens").unlink()
    until(lambda: sent(proxy, origin), "a token")
    proxy.stop()
    # As if the machine had stopped just before the rename.
    (saved,) = (path for path in (proxy.state / "refresh-tokens").iterdir() if not path.suffix)
    assert saved.stat().st_mode & 0o777 == 0o600
    saved.rename(saved.with_suffix(".new"))
    proxy.serve()
    assert sent(proxy, origin) == "REAL-token-0002"


def test_google_and_sts(proxy, origin, providers):
    (proxy.folder / "account.json").write_text(google_account())
    google = {"key": {"command": "cat account.json"}, "scope": ["a", "b"], "subject": "me@a.test"}
    proxy.start(USES, secrets={"it": {"google": google},
                               "role": {"aws": {**ROLE, "external_id": "a b&c"}}})
    assert providers.asked[sent(proxy, origin)] == {
        "kid": "key-1", "iss": "robot@example.test", "scope": "a b", "sub": "me@a.test",
        "aud": f"{BASE}/google"}
    proxy.log.one("mint", kind="aws", credential="role")
    (token,) = (token for token, form in providers.asked.items() if form == {
        "Action": "AssumeRole", "Version": "2011-06-15", "RoleArn": ROLE["role_arn"],
        "RoleSessionName": "postern", "DurationSeconds": "3600", "ExternalId": "a b&c"})
    assert is_masked(proxy, origin, f"{token}-id", f"key/{token}", f"{token}+session=", ENV["KEY"],
                     *key_pem().splitlines()[1:-2])


def test_a_role_signs_is_narrowed_and_is_renewed_after_a_refusal(proxy, origin, providers):
    def asked_for(path, login=None):
        proxy.client("https", login=login).get(path, aws.signed("GET", path))
        token = [r for r in origin.requests if r.path == path][-1].get("X-Amz-Security-Token")
        return token, providers.asked[token.removesuffix("+session=")]

    proxy.start(USES, secrets={"it": {"aws": ROLE}})
    policy = {"Statement": [{"Action": "s3:GetObject", "Condition": {"Bool": {"a": True}}}]}
    login = proxy.create(name="job", secrets={"it": {"policy": policy}})
    for status, its_login in (400, None), (403, login):
        origin.serve(f"/{status}", b"<Code>ExpiredToken</Code>", status=f"{status} No")
        tokens, forms = zip(*(asked_for(f"/{status}", its_login) for _ in range(3)))
        assert tokens[0] != tokens[1] == tokens[2]
        for form in forms:
            assert json.loads(form.get("Policy", "null")) == (policy if its_login else None)
    session_id = proxy.call("GET", "/v1/sessions/job")["session_id"]
    assert forms[0]["RoleSessionName"] == f"postern-{session_id}"
    assert len(forms[0]["RoleSessionName"]) <= 64 and len(providers.asked) == 4


def test_inputs_are_masked_while_the_provider_is_slow(proxy, origin, providers):
    def is_starred():
        proxy.client().post("/leak", key_pem().splitlines()[3].encode())
        return set([r for r in origin.requests if r.path == "/leak"][-1].body) == set(b"*")

    providers.released.clear()
    proxy.start(secrets={"it": {"github_app": {**APP, "key": {"command": "cat app.pem"}}}})
    until(is_starred, "the mask")
    assert "cannot be had" not in proxy.stderr
    providers.released.set()
    proxy.log.wait("mint", 1)


def test_a_scope_on_the_command_line(proxy, origin, providers):
    proxy.start(USES, secrets={"it": {"github_app": APP}})
    login = proxy.create(name="job")
    change = "session", "change", "job", "--config", proxy.config, "--secret"
    proxy.run(*change, f"it: {json.dumps(READ_ONLY)}")
    assert providers.asked[sent(proxy, origin, login)] == READ_ONLY
    assert b"does not list" in proxy.run(*change, "it: {repositories: [other]}", status=2).stderr


@pytest.mark.threads
def test_a_sessions_own_github_token(proxy, origin, providers):
    proxy.start(USES, secrets={"it": {"github_app": APP}})
    shared = sent(proxy, origin)
    assert providers.asked[shared] == {key: APP[key] for key in READ_ONLY}
    for wider in [{"repositories": ["other"]}, {"repositories": []}, {"permissions": {}},
                  {"permissions": {"issues": "write"}}, {"permissions": {"members": "read"}},
                  {"scope": "read"}, {"policy": {}}, {**READ_ONLY, "hosts": "other.test"},
                  {**READ_ONLY, "value": "a-long-value"}]:
        proxy.call("POST", "/v1/sessions", {"policy": "main", "secrets": {"it": wider}}, status=400)
    login = proxy.create(name="job", secrets={"it": {"repositories": ["App"]}})
    first = sent(proxy, origin, login)
    assert providers.asked[first] == {"repositories": ["App"], "permissions": APP["permissions"]}
    proxy.call("POST", "/v1/reload")
    assert sent(proxy, origin, login) == first and is_masked(proxy, origin, first)

    proxy.call("PATCH", "/v1/sessions/job", {"secrets": {"it": READ_ONLY}})
    second = sent(proxy, origin, login)
    assert providers.asked[second] == READ_ONLY
    until(lambda: providers.revoked == [first], "the wider token's end")
    session = proxy.call("DELETE", "/v1/sessions/job")
    proxy.log.wait("mint", 2, action="revoke", session="job", session_id=session["session_id"])
    assert providers.revoked == [first, second] and sent(proxy, origin) == shared


@pytest.mark.threads
def test_a_reload_revokes_the_token_of_a_secret_that_it_replaces_or_removes(proxy, origin,
                                                                            providers):
    def reload(policy, secrets, status=200, **settings):
        proxy.configure(policy, secrets=secrets, **settings)
        proxy.call("POST", "/v1/reload", status=status)

    proxy.start(USES, secrets={"it": {"github_app": APP}})
    login = proxy.create(name="job", secrets={"it": READ_ONLY})
    first = {sent(proxy, origin), sent(proxy, origin, login)}
    narrower = {"it": {"github_app": {**APP, **READ_ONLY}}}
    rival = {"job": {"policy": "main", "sources": ["127.0.0.9/32"]}}
    reload(USES, narrower, 400, sessions=rival)
    assert sent(proxy, origin) in first and not providers.revoked

    reload(USES, narrower)
    second = {sent(proxy, origin), sent(proxy, origin, login)}
    until(lambda: set(providers.revoked) == first, "the end of the replaced secret's tokens")
    reload({"allow": []}, {})
    proxy.log.wait("mint", 4, action="revoke")
    assert sorted(providers.revoked) == sorted(first | second) == list(providers.asked)


@pytest.mark.parametrize("changed", ["secret", "upstream"])
def test_refused_reloads_have_no_say_in_a_renewal(proxy, origin, providers, changed):
    proxy.start(USES, secrets={"it": {"oauth": OAUTH}})
    proxy.create(name="job", sources=["127.0.0.9/32"])
    first = sent(proxy, origin)
    for number in range(5):  # more than the helper keeps configurations
        secret = {**OAUTH, "scope": [f"s{number}"]} if changed == "secret" else OAUTH
        proxy.configure(USES, secrets={"it": {"oauth": secret}},
                        upstream={"ca_file": str(proxy.ca)} if changed == "upstream" else {},
                        sessions={"job": {"policy": "main", "sources": ["127.0.0.9/32"]}})
        assert "job" in str(proxy.call("POST", "/v1/reload", status=400))
    origin.serve("/denied", b"no", status="401 Unauthorized")
    assert sent(proxy, origin, path="/denied") == first
    assert sent(proxy, origin) == "REAL-token-0002"


@pytest.mark.long
def test_a_sessions_scope_through_a_restart_a_narrower_file_and_expiry(proxy, origin, providers):
    proxy.start(USES, secrets={"it": {"github_app": APP}})
    login = proxy.create(name="job", secrets={"it": READ_ONLY})
    before = {sent(proxy, origin), sent(proxy, origin, login)}
    proxy.drop_clients()
    proxy.stop()
    assert set(providers.revoked) == before
    proxy.serve()
    assert providers.asked[sent(proxy, origin, login)] == READ_ONLY

    for app, works in [({**APP, "repositories": ["docs"]}, False), (APP, True)]:
        proxy.configure(USES, secrets={"it": {"github_app": app}})
        proxy.call("POST", "/v1/reload")
        token = sent(proxy, origin, login)
        assert bool(token) == works
    assert "of the session job cannot be had: the configured secret does not list" in proxy.stderr
    proxy.call("PATCH", "/v1/sessions/job", {"ttl": "100ms"})
    until(lambda: token in providers.revoked, "the revocation at expiry")


@pytest.mark.long
def test_token_that_arrives_after_its_sessions_end_is_revoked(proxy, origin, providers):
    proxy.start(USES, secrets={"it": {"github_app": APP}})
    assert sent(proxy, origin)
    providers.released.clear()
    client = proxy.client("https", login=proxy.create(name="job", secrets={"it": READ_ONLY}))
    client.send(f"GET /api HTTP/1.1\r\nHost: {HOST}\r\n\r\n".encode())
    until(lambda: len(providers.asked) == 2, "the call")
    proxy.call("DELETE", "/v1/sessions/job")
    providers.released.set()
    until(lambda: providers.revoked == ["REAL-token-0002"], "the revocation")


@pytest.mark.long
def test_more_sessions_than_threads_each_get_a_token(proxy, origin, providers):
    proxy.start(USES, secrets={"it": {"oauth": OAUTH}})
    assert sent(proxy, origin)
    providers.released.clear()
    clients = [proxy.client("https", login=proxy.create(secrets={"it": {"scope": "read"}}))
               for _ in range(20)]
    for client in clients:
        client.send(f"GET /api HTTP/1.1\r\nHost: {HOST}\r\n\r\n".encode())
    until(lambda: len(providers.asked) == 1 + 16, "as many calls as there are threads")
    providers.released.set()
    assert {client.response("GET").status for client in clients} == {200}
    assert len({r.get("Authorization") for r in origin.requests if r.path == "/api"}) == 21


@pytest.mark.long
def test_a_sessions_scope_holds_on_every_node(fleet, origin):
    providers = Providers(origin)
    for node in fleet.nodes:
        node.env["APP_KEY"] = key_pem().replace("\n", "\\n")
    app = {**APP, "key": {"env": "APP_KEY"}}
    a, b = fleet.start(USES, count=2, secrets={"it": {"github_app": app}})
    login = a.create(name="job", secrets={"it": READ_ONLY})
    tokens = {sent(node, origin, login) for node in (a, b)}
    assert [providers.asked[token] for token in tokens] == [READ_ONLY] * 2
    a.call("DELETE", "/v1/sessions/job")
    until(lambda: set(providers.revoked) == tokens, "each node's revocation")
    for node in (a, b):
        node.drop_clients()
        node.stop()
    providers.forget_requests()


@pytest.mark.long
def test_a_run_hides_the_inputs_and_revokes_its_token(jail, origin):
    providers = Providers(origin)
    jail.env.update(ENV)
    key = jail.work / "app.pem"
    key.write_text(key_pem())
    jail.give(key)
    refreshed = {**REFRESHED, "refresh_token": {"command": f"cd {jail.work}; echo $REFRESH"}}
    rule = {"host": HOST, "addresses": [f"{ORIGIN_V4}/32"], "credential": "it"}
    jail.configure({"allow": [rule, {**rule, "host": OTHER, "credential": "other"}]}, secrets={
        "it": {"github_app": {**APP, "key": {"file": str(key)}}}, "other": {"oauth": refreshed}})
    for runs in (1, 2):
        done = jail.shell(f"curl -fsS https://{HOST}/api; env;"
                          f"cat app.pem {jail.state}/refresh-tokens/* || true")
        assert "REAL-" not in done.stdout and "PRIVATE" not in done.stdout
        assert "will not run again" in done.stderr
        used = [r.get("Authorization")[7:] for r in origin.requests if r.path == "/api"]
        assert providers.revoked == used and len(providers.spent) == len(used) == runs
        jail.log.one("mint", action="revoke", credential="it")
    providers.forget_requests()


def test_a_run_mints_nothing_that_it_does_not_use_but_masks_the_inputs(jail, origin):
    providers = Providers(origin)
    key = jail.work / "account.json"
    key.write_text(google_account())
    jail.give(key)
    jail.configure({"allow": [{"host": HOST, "addresses": [f"{ORIGIN_V4}/32"]}]},
                   secrets={"it": {"google": {"key": {"file": str(key)}, "scope": "a"}}})
    line = key_pem().splitlines()[3]
    jail.inside("curl", "-fsS", "--data-raw", line, f"https://{HOST}/leak")
    assert not providers.asked and origin.request("/leak").body == b"*" * len(line)
    assert line.encode() not in jail.log.everything()
