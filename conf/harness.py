#!/usr/bin/env python3
"""A small harness: makes a session, runs one task in it, and revokes it however the task ends.

    conf/harness.py --state-dir /var/lib/postern --policy coding -- pip download six

The task is only given the proxy's variables. A real harness passes them to a container or VM that
has no other route, and no way to the admin socket.
"""

import argparse
import http.client
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import closing
from typing import Any


class Admin(http.client.HTTPConnection):
    def __init__(self, state_dir: str) -> None:
        super().__init__("postern")
        self.state_dir = state_dir

    def connect(self) -> None:
        # By way of a descriptor, since a socket's path may have only 107 bytes.
        folder = os.open(self.state_dir, os.O_PATH)
        try:
            self.sock = socket.socket(socket.AF_UNIX)
            self.sock.settimeout(60)
            self.sock.connect(f"/proc/self/fd/{folder}/admin.sock")
        finally:
            os.close(folder)

    def call(self, method: str, path: str, **fields: object) -> dict[str, Any]:
        with closing(self):  # the proxy closes idle connections, and a task may take hours
            self.request(method, path, json.dumps(fields).encode())
            response = self.getresponse()
            answer: dict[str, Any] = json.load(response)
        if response.status >= 300:
            raise OSError(answer["error"])
        return answer


def run_task(admin: Admin, policy: str, ttl: str, command: list[str]) -> int:
    # The ttl ends the session even if this process is killed before it can.
    session = admin.call("POST", "/v1/sessions", policy=policy, ttl=ttl, by="harness",
                         labels={"task": os.path.basename(command[0])})
    try:
        status = subprocess.call(command, env={**os.environ, **session["env"]})
        return status if status >= 0 else 128 - status
    finally:
        usage = admin.call("DELETE", f"/v1/sessions/{session['name']}", by="harness",
                           reason="the task has ended")["usage"]
        print(f"harness: revoked {session['name']} after {usage['requests']} requests, "
              f"{usage['denials']} denied", file=sys.stderr)


def main() -> int:
    parser = argparse.ArgumentParser(description="Run one task in a session of its own.")
    parser.add_argument("--state-dir", required=True)
    parser.add_argument("--policy", required=True, help="a policy of the running configuration")
    parser.add_argument("--ttl", default="1h")
    parser.add_argument("command", nargs="+")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        return run_task(Admin(options.state_dir), options.policy, options.ttl, options.command)
    except OSError as error:
        print(f"harness: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
