"""Logs written by hand, for what a proxy would take too long to make, or never would."""

import hashlib
import json
from collections.abc import Iterable
from datetime import datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

from kit.log import Record

START = datetime(2026, 1, 5, 9)


def body(text: str) -> Record:
    data = text.encode()
    return {"size": len(data), "sha256": hashlib.sha256(data).hexdigest(), "text": text}


def exchange(number: int, url: str, method: str = "GET", *, session: str = "agent",
             reason: str | None = None, sent: str = "", received: str = "ok") -> list[Record]:
    """With a reason, it is refused. It happens `number` seconds after START."""
    parts = urlsplit(url)
    subject = {"at": number, "id": f"{number:024x}", "session": session, "session_id": session,
               "method": method, "url": url}
    request = {"event": "request", **subject, "decision": "deny" if reason else "allow",
               "client": "10.0.0.5:4000", "connection": 1, "protocol": "HTTP/1.1",
               "host": parts.hostname, "port": parts.port or 443,
               "headers": [["Host", parts.netloc]], "stripped": [], "added": [], "body": body(sent)}
    if reason:
        return [{**request, "reason": reason, "status": 403}]
    return [request, {"event": "response", **subject, "status": 200, "outcome": "complete",
                      "bytes": {"sent": 40 + len(sent), "received": 20 + len(received)},
                      "timings": {"total": 1500}, "headers": [], "body": body(received)}]


def write_log(folder: Path, records: Iterable[Record], node: str = "sample") -> Path:
    """The chain is whole, but has no checkpoint. A record's `at` is in seconds after START."""
    folder.mkdir(parents=True)
    previous = "0" * 64
    with open(folder / f"{1:016}.jsonl", "wb") as file:
        for seq, record in enumerate(records, 1):
            fields = dict(record)
            time = START + timedelta(seconds=fields.pop("at", 0))
            line = json.dumps({"v": 1, "seq": seq, "time": f"{time:%Y-%m-%dT%H:%M:%S.%f}Z",
                               "node": node, **fields, "prev": previous},
                              separators=(",", ":")).encode()
            previous = hashlib.sha256(line).hexdigest()
            file.write(line + b"\n")
    return folder
