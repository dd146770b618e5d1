"""Bodies of under 16 KiB that decode to more than 8 MiB of zeros, by their Content-Encoding."""

import gzip

from kit import KIB, MIB


def _zstd(size: int) -> bytes:
    """A frame with an 8 MiB window, whose blocks each repeat one byte."""
    block = ((128 * KIB) << 3 | 2).to_bytes(3, "little") + b"\0"
    return bytes.fromhex("28b52ffd0068") + block * (size // (128 * KIB)) + b"\1\0\0"


BOMBS = {
    "gzip": gzip.compress(bytes(9 * MIB)),
    "zstd": _zstd(64 * MIB),
    # 64 MiB, with a 16 MiB window.
    "br": bytes.fromhex("cfffff7f002400e2b14072effff9ffff0f8004401c1680eefd3fffffff01900088c302d0"
                        "bdffcfffff7f001200715800baf7ff"),
}
BOMBS["br,gzip"] = gzip.compress(BOMBS["br"])
