"""Origins are verified against the system's roots, which are decoded only as they are needed."""

from pathlib import Path

import pytest

from kit import network
from kit.pki import Authority

SYSTEM = "/etc/ssl/certs/ca-certificates.crt"


@pytest.mark.threads
@pytest.mark.parametrize("has_root", [True, False])
def test_a_root_is_found_among_others_of_its_name(proxy, origin, has_root):
    namesake = Authority(proxy.folder, "origins").cert_path
    roots = [Path(SYSTEM), namesake, *[origin.ca.cert_path] * has_root, namesake]
    network.replace_file(SYSTEM, proxy.folder / "system", "".join(map(Path.read_text, roots)))
    proxy.start(upstream={"ca_file": str(namesake)})
    for client in [proxy.client("https") for _ in range(4)]:
        if has_root:
            assert client.get("/").status == 200
        else:
            proxy.refused(client.get("/"), 502, "upstream_tls")


def test_a_damaged_root_stops_the_start(proxy):
    damaged = "-----BEGIN CERTIFICATE-----\nMAQwAgIA\n-----END CERTIFICATE-----\n"
    network.replace_file(SYSTEM, proxy.folder / "system", damaged)
    proxy.configure()
    said = proxy.run("serve", "--config", proxy.config, status=2).stderr.decode()
    assert f"certificate 1 in {SYSTEM} is damaged" in said
