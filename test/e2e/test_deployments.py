"""The configurations in conf/deploy work as they stand, with namespaces for the sandboxes."""

import re
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from kit import network
from kit.client import Client
from kit.network import ORIGIN_V4
from kit.pki import trusting
from kit.site import Site

CONF = Path(__file__).parent.parent.parent / "conf"


@pytest.fixture
def site(own_network):
    with ExitStack() as stack:
        yield Site(stack, ports=("tap0", "tap1"))


def deploy(proxy, origin, name):
    """Adds only the mock's whereabouts, and a user that is there."""
    origin.listen(443, network.SPARE_V4, tls=origin.ca.server_context(["pypi.org"]))
    text = (CONF / "deploy" / name / "postern.yaml").read_text()
    proxy.config.write_text(
        text.replace("user: postern", "user: 4242") + f"state_dir: {proxy.state}\nupstream:\n"
        f"  ca_file: {proxy.upstream_roots}\n  hosts: {{pypi.org: {network.SPARE_V4}}}\n")
    assert proxy.run("check", "--config", proxy.config).stderr == b""


def only(capabilities):
    return ["setpriv", "--bounding-set=-all" + "".join(f",+{c.lower()}" for c in capabilities)]


def session_that_gets_a_page(proxy, host, address):
    with host.inside():
        client = Client(address, "pypi.org")
    if address[1] != 443:
        assert client.connect("pypi.org:443").status == 200
    client.start_tls(trusting(proxy.ca), "pypi.org")
    client.send(b"GET /simple/six/ HTTP/1.1\r\nHost: pypi.org\r\n\r\n")
    assert client.response().status == 200
    client.reset()
    return proxy.log.records("request", method="GET")[-1]["session"]


@pytest.mark.parametrize("name, granting, pattern, sessions", [
    ("sidecar", "package/postern.service", r"CAP_(\w+)", ["agents", "agents"]),
    ("vms", "deploy/vms/compose.yaml", r"\b(NET_\w+|SET[UG]ID)\b", ["vm0", "vm1"]),
])
def test_a_gateway(proxy, origin, site, state_for_a_user, name, granting, pattern, sessions):
    deploy(proxy, origin, name)
    subprocess.run(["install", "-d", "-o4242", "-m0700", proxy.state], check=True)
    proxy.run("firewall", "--config", proxy.config, "--apply")
    proxy.serve(under=only(re.findall(pattern, (CONF / granting).read_text())))
    assert [session_that_gets_a_page(proxy, site.a, ("10.77.0.1", 3128)),
            session_that_gets_a_page(proxy, site.b, (ORIGIN_V4, 443))] == sessions
    site.b.send("udp", site.outside.address[4], 7000)
    assert proxy.log.one("packet", port=7000)["session"] == sessions[1]
    assert site.outside.arrivals() == []


def test_compose(proxy, origin, site):
    network.ip("addr add 10.77.0.2/24 dev br-agents")
    deploy(proxy, origin, "compose")
    proxy.serve(under=only([]))
    assert session_that_gets_a_page(proxy, site.a, ("10.77.0.2", 3128)) == "agent"


def test_systemd_accepts_the_units(proxy):
    for unit in (CONF / "package").glob("*.service"):
        (proxy.folder / unit.name).write_text(
            re.sub(r"(?m)^(Exec\w+)=postern", rf"\1={proxy.binary}", unit.read_text()))
    result = subprocess.run(["systemd-analyze", "verify", "--man=no",
                             *proxy.folder.glob("*.service")], capture_output=True, text=True)
    assert result.returncode == 0 and "postern" not in result.stderr, result.stderr
