"""`serve` gives up its privileges, and reloads through a helper that keeps them."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from kit import HOST
from kit.waiting import until

USER = 4242
TOKEN = "a-token-that-only-root-can-read"


def statuses(proxy):
    """Of each thread."""
    return [dict(line.split(":\t") for line in status.read_text().splitlines() if ":\t" in line)
            for status in Path(f"/proc/{proxy.process.pid}/task").glob("*/status")]


def helper_of(proxy):
    return int(subprocess.check_output(["pgrep", "-P", str(proxy.process.pid), "postern-helper"]))


def has_ended(pid):
    try:
        return "\nState:\tZ" in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.mark.threads
def test_every_thread_is_confined(proxy):
    proxy.address = ("127.0.0.1", 88)
    proxy.start()
    assert proxy.client("https").post("/", bytes(100_000)).status == 200
    threads = statuses(proxy)
    assert len(threads) > 3
    for status in threads:
        assert {int(status[f"Cap{s}"], 16) for s in ("Eff", "Prm", "Inh", "Bnd", "Amb")} == {0}
        assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")


def test_confinement_can_be_turned_off_but_not_silently(proxy):
    proxy.start(confine=False)
    filters = Path("/proc/self/status").read_text().split("Seccomp_filters:")[1].split()[0]
    assert statuses(proxy)[0]["Seccomp_filters"] == filters
    assert "without Landlock and seccomp" in proxy.stderr


@pytest.mark.parametrize("how", ["configured", "owner"])
def test_root_becomes_the_user_and_still_reloads_roots_files(proxy, state_for_a_user, how):
    settings = {"user": USER} if how == "configured" else {}
    if how == "owner":
        proxy.state.mkdir(0o700)
        os.chown(proxy.state, USER, USER)
    proxy.address = ("127.0.0.1", 88)
    proxy.configure(**settings)
    proxy.config.chmod(0o600)
    proxy.run("ca", "--config", proxy.config)
    proxy.serve()
    for status in statuses(proxy):
        assert set(status["Uid"].split() + status["Gid"].split()) == {str(USER)}
        assert (status["Groups"].strip(), int(status["CapPrm"], 16)) == ("", 0)
    assert proxy.client("https").get().status == 200

    preset = f"summary: Mine\nsites: [{{hosts: {HOST}, allow: {{methods: GET}}}}]"
    for name, text in (("token", TOKEN), ("preset", preset)):
        (proxy.folder / name).touch(0o600)
        (proxy.folder / name).write_text(text)
    proxy.config.unlink()
    proxy.configure({"allow": [{"preset": "own"}]}, presets={"own": "preset"},
                    sessions={"new": {"policy": "main", "token_file": "token"}}, **settings)
    proxy.signal(signal.SIGHUP)
    proxy.log.one("reload", applied=True)
    assert proxy.client("https", login=f"new:{TOKEN}").get().status == 200
    proxy.stop()
    assert {path.stat().st_uid for path in [proxy.state, *proxy.state.rglob("*")]} == {USER}


def test_a_state_directory_behind_anothers_door_keeps_one_capability(proxy, state_for_a_user):
    os.chown(proxy.state.parent, USER, USER)
    proxy.state.parent.chmod(0o700)
    proxy.start()
    assert int(statuses(proxy)[0]["CapPrm"], 16) == 1 << 2
    assert "keeps CAP_DAC_READ_SEARCH" in proxy.stderr
    assert proxy.client().get().status == 200


def test_a_user_that_cannot_be_had(proxy, state_for_a_user):
    def complaint(user):
        proxy.configure(user=user)
        return proxy.run("serve", "--config", proxy.config, status=2).stderr.decode()

    assert "there is no user no-such-user" in complaint("no-such-user")
    proxy.state.mkdir()
    assert f"chown -R {USER}: {proxy.state}" in complaint(USER)
    assert not list(proxy.state.iterdir())


def test_a_configuration_that_the_proxy_could_rewrite_is_not_reloaded(proxy):
    proxy.state.mkdir(0o700)
    proxy.config = proxy.state / "postern.yaml"
    proxy.start()
    assert "through the state directory" in proxy.call("POST", "/v1/reload", status=400)["error"]


def test_the_helper_holds_nothing_ignores_signals_and_ends_with_the_proxy(proxy):
    proxy.start()
    helper = helper_of(proxy)
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGTERM):
        os.kill(helper, number)
    proxy.call("POST", "/v1/reload")
    until(lambda: sorted(os.listdir(f"/proc/{helper}/fd")) == ["0", "1", "2", "3"], "its own four")
    proxy.crash()
    until(lambda: has_ended(helper), "the helper to end")
    proxy.serve()


def test_without_its_helper_it_serves_on(proxy):
    proxy.start()
    os.kill(helper_of(proxy), signal.SIGKILL)
    for _ in range(2):
        assert "restart postern" in proxy.call("POST", "/v1/reload", status=400)["error"]
    assert proxy.client().get().status == 200


@pytest.mark.long
def test_a_file_that_never_answers_costs_one_reload(proxy):
    proxy.start()
    os.mkfifo(proxy.folder / "token")
    proxy.configure(sessions={"new": {"policy": "main", "token_file": "token"}})
    assert "within 10 seconds" in proxy.call("POST", "/v1/reload", status=400)["error"]
    proxy.configure()
    proxy.call("POST", "/v1/reload")


def test_only_storing_and_packing_give_way_to_other_threads(proxy):
    proxy.start()

    def niced():
        usual = os.getpriority(os.PRIO_PROCESS, proxy.process.pid)
        return {status["Name"] for status in statuses(proxy)
                if os.getpriority(os.PRIO_PROCESS, int(status["Pid"])) > usual}

    until(lambda: niced() == {"audit-store", "audit-pack"}, "just those two to be niced")
