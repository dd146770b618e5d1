"""A gateway, two sandboxes on its bridge, and a host outside, each a network namespace.

    a ── port-a ─┐
                 br-agents [gateway] uplink ── outside
    b ── port-b ─┘

The gateway is the case's own namespace. It forwards, so without a firewall all can reach all."""

import ctypes
import os
import socket
import struct
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from kit import network
from kit.waiting import PATIENCE

GATEWAY = {4: "10.77.0.1", 6: "fd77::1"}
UPLINK = {4: "11.22.44.1", 6: "2a00:e2f::1"}
SUBNETS = ["10.77.0.0/24", "fd77::/64"]
GATEWAY_MAC = "02:00:00:00:00:01"

_CLONE_NEWNET = 0x40000000
_HERE = "/proc/thread-self/ns/net"
_ALL_PROTOCOLS = 3
_MARK_PORT = 9
_libc = ctypes.CDLL(None, use_errno=True)


def _succeed(result: int) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextmanager
def _coming_back() -> Iterator[None]:
    with open(_HERE, "rb") as home:
        try:
            yield
        finally:
            _succeed(_libc.setns(home.fileno(), _CLONE_NEWNET))


def _set(setting: str, value: int) -> None:
    Path("/proc/sys/net", setting).write_text(str(value))


def _trust_everyone() -> None:
    """No checks of the kernel's own, and no wait before an IPv6 address can be used."""
    for interface in ("all", "default"):
        _set(f"ipv4/conf/{interface}/rp_filter", 0)
        _set(f"ipv6/conf/{interface}/accept_dad", 0)


def _addresses(device: str, addresses: dict[int, str]) -> list[str]:
    return [f"addr add {addresses[4]}/24 dev {device}",
            f"addr add {addresses[6]}/64 dev {device} nodad", f"link set {device} up"]


def nft(*arguments: str, script: str | None = None) -> str:
    return subprocess.run(["nft", *arguments], input=script, text=True, check=True,
                          stdout=subprocess.PIPE).stdout


class Packet(NamedTuple):
    protocol: int
    source: str
    port: int | None  # the destination's


def _read_frame(frame: bytes) -> Packet | None:
    """None for what hosts say to find each other."""
    kind, packet = frame[12:14], frame[14:]
    if kind == b"\x08\x00":
        protocol, source, rest = packet[9], socket.inet_ntoa(packet[12:16]), packet[20:]
    elif kind == b"\x86\xdd":
        protocol, rest = packet[6], packet[40:]
        source = socket.inet_ntop(socket.AF_INET6, packet[8:24])
    else:
        return None
    if protocol in (socket.IPPROTO_HOPOPTS, socket.IPPROTO_IGMP) or (
            protocol == socket.IPPROTO_ICMPV6 and rest[0] >= 130):
        return None
    has_ports = protocol in (socket.IPPROTO_TCP, socket.IPPROTO_UDP)
    return Packet(protocol, source, int.from_bytes(rest[2:4], "big") if has_ports else None)


class Host:
    """A namespace whose eth0 is wired to `port` on the gateway, and captured."""

    def __init__(self, stack: ExitStack, port: str, mac: str, address: dict[int, str],
                 router: dict[int, str]) -> None:
        self.address, self.mac, self._stack = address, mac, stack
        with _coming_back():
            _succeed(_libc.unshare(_CLONE_NEWNET))
            _trust_everyone()
            self._namespace = stack.enter_context(open(_HERE, "rb"))
        network.ip(f"link add {port} up type veth peer name eth0 address {mac} "
                   f"netns /proc/{os.getpid()}/fd/{self._namespace.fileno()}")
        self.ip("link set lo up", *_addresses("eth0", address),
                *(f"route add default via {via}" for via in router.values()))
        self._wire = self.open(socket.AF_PACKET, socket.SOCK_RAW)
        self._wire.bind(("eth0", _ALL_PROTOCOLS))
        # Or each mark would draw an ICMP error.
        self.open(socket.AF_INET, socket.SOCK_DGRAM).bind(("", _MARK_PORT))

    @contextmanager
    def inside(self) -> Iterator[None]:
        """Sockets and processes that are made meanwhile belong to this host."""
        with _coming_back():
            _succeed(_libc.setns(self._namespace.fileno(), _CLONE_NEWNET))
            yield

    def ip(self, *commands: str) -> None:
        with self.inside():
            network.ip(*commands)

    def open(self, family: int, kind: int, protocol: int = 0) -> socket.socket:
        with self.inside():
            sock = self._stack.enter_context(socket.socket(family, kind, protocol))
        sock.settimeout(PATIENCE)
        return sock

    def send(self, protocol: str, address: str, port: int = 0, source: str | None = None) -> None:
        """One packet: a SYN, a datagram or an echo request."""
        family = network.family(address)
        is_v4 = family == socket.AF_INET
        kind, number, message = {
            "tcp": (socket.SOCK_STREAM, 0, b""),
            "udp": (socket.SOCK_DGRAM, 0, b"hello"),
            "icmp": (socket.SOCK_RAW, *((1, b"\x08\0\xf7\xff\0\0\0\0") if is_v4
                                        else (58, b"\x80\0\0\0\0\0\0\0"))),
        }[protocol]
        with self.open(family, kind, number) as sock:
            if source is not None:
                sock.bind((source, 0))
            if protocol == "tcp":
                sock.setblocking(False)
                sock.connect_ex((address, port))
            else:
                sock.sendto(message, (address, port if protocol == "udp" else 0))

    def meet_gateway(self) -> None:
        """Has each side learn the other's MAC address, so that later packets wait for nothing."""
        for address in self.address.values():
            with (self.open(network.family(address), socket.SOCK_DGRAM) as here,
                  socket.socket(here.family, here.type) as gateway):
                gateway.settimeout(PATIENCE)
                here.bind((address, 0))
                gateway.sendto(b"hello", here.getsockname())
                here.sendto(*here.recvfrom(9))
                gateway.recv(9)
        self.arrivals()

    def send_frame(self, to: str, rest: bytes) -> None:
        self._wire.send(bytes.fromhex((to + self.mac).replace(":", "")) + rest)

    def arrivals(self) -> list[Packet]:
        """What has come in since the last call, up to a mark that the gateway now sends."""
        with socket.socket(type=socket.SOCK_DGRAM) as marker:
            marker.sendto(b"mark", (self.address[4], _MARK_PORT))
        packets: list[Packet] = []
        while True:
            frame, (_, _, direction, *_) = self._wire.recvfrom(65536)
            packet = _read_frame(frame) if direction != socket.PACKET_OUTGOING else None
            if packet is not None and packet.port == _MARK_PORT:
                return packets
            if packet is not None:
                packets.append(packet)


def datagram(source: str, destination: str, port: int) -> bytes:
    """An EtherType and an IPv4 packet, for Host.send_frame()."""
    header = struct.pack("!BBHIBBH4s4s", 0x45, 0, 28, 0, 64, socket.IPPROTO_UDP, 0,
                         socket.inet_aton(source), socket.inet_aton(destination))
    checksum = -int.from_bytes(header, "big") % 0xFFFF
    return (b"\x08\x00" + header[:10] + checksum.to_bytes(2, "big") + header[12:]
            + struct.pack("!4H", 1234, port, 8, 0))


class Site:
    def __init__(self, stack: ExitStack, ports: tuple[str, str] = ("port-a", "port-b")) -> None:
        self._stack = stack
        _trust_everyone()
        _set("ipv4/ip_forward", 1)
        _set("ipv6/conf/all/forwarding", 1)
        network.ip(f"link add br-agents address {GATEWAY_MAC} type bridge",
                   *_addresses("br-agents", GATEWAY))
        self.a, self.b = self.add_sandbox(ports[0], 5), self.add_sandbox(ports[1], 6)
        self.outside = Host(stack, "uplink", "02:00:00:00:01:02",
                            {4: "11.22.44.2", 6: "2a00:e2f::2"}, UPLINK)
        network.ip(*_addresses("uplink", UPLINK))
        for host in (self.a, self.b, self.outside):
            host.meet_gateway()

    def add_sandbox(self, port: str, number: int, bridge: str = "br-agents") -> Host:
        host = Host(self._stack, port, f"02:00:00:00:00:{number:02x}",
                    {4: f"10.77.0.{number}", 6: f"fd77::{number}"}, GATEWAY)
        network.ip(f"link set {port} master {bridge}")
        return host
