"""A handle on the binary under test: its configuration, its process and its commands."""

import ctypes
import json
import os
import re
import signal
import socket
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from kit import HOST, KIB, openapi, resolver
from kit.client import Client
from kit.log import Log, Record
from kit.message import Response, head, length
from kit.pki import trusting
from kit.waiting import PATIENCE, until
from kit.wire import Wire

Settings = dict[str, Any]

_SANITIZER_REPORT = re.compile(r"Sanitizer|runtime error:")
_SANITIZER_OPTIONS = {
    # A small quarantine keeps freed memory from looking like growth.
    "ASAN_OPTIONS": "detect_leaks=1:quarantine_size_mb=16:exitcode=99",
    "UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1:exitcode=99",
    "TSAN_OPTIONS": "halt_on_error=1:exitcode=99:atexit_sleep_ms=0",
}


class Proxy:
    def __init__(self, binary: Path, folder: Path, upstream_roots: Path) -> None:
        self.binary = binary
        self.folder = folder
        self.config = folder / "postern.yaml"
        self.state = folder / "state"
        self.address = ("127.0.0.1", 3128)
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder)}
        for name, options in _SANITIZER_OPTIONS.items():
            self.env[name] = f"{options}:{os.environ.get(name, '')}"
        self.process: subprocess.Popen[bytes] | None = None
        self.launcher: list[str] = []  # a command that execs each `serve`
        self.has_served = False
        self.upstream_roots = upstream_roots
        self.shared_ca: Path | None = None
        self.usual_policy: Settings = {"allow": [HOST]}
        self._clients: list[Client] = []

    @property
    def log(self) -> Log:
        return Log(self.state / "audit")

    @property
    def ca(self) -> Path:
        return self.shared_ca or self.state / "ca" / "ca.pem"

    @property
    def stderr(self) -> str:
        """What the latest `serve` has printed."""
        return (self.folder / "stderr").read_text(errors="replace")

    def configure(self, policy: Settings | None = None, **settings: Any) -> None:
        """`policy` is laid over one called `main` that allows HOST, and `settings` over a file
        in which the session `agent` has that policy and is known by the source 127.0.0.1."""
        upstream = {"dns": f"{resolver.ADDRESS}:53", "ca_file": str(self.upstream_roots)}
        config = {
            "listen": {"proxy": "%s:%d" % self.address},
            "state_dir": str(self.state),
            "workers": 2,
            "sessions": {"agent": {"policy": "main", "sources": ["127.0.0.1/32"]}},
            **settings,
            "policies": {"main": {**self.usual_policy, **(policy or {})},
                         **settings.get("policies", {})},
            "upstream": {key: value for key, value
                         in {**upstream, **settings.get("upstream", {})}.items() if value},
        }
        self.config.write_text(json.dumps(config, indent=2, ensure_ascii=False), "utf-8")

    def start(self, policy: Settings | None = None, **settings: Any) -> None:
        self.configure(policy, **settings)
        self.serve()

    def serve(self, *arguments: str | Path, under: Sequence[str] = (),
              stdout: int = subprocess.DEVNULL) -> None:
        """Starts `serve`, by default on the file last configured. `under` is a command that
        execs it, such as prlimit."""
        assert self.try_to_serve(*arguments, under=under, stdout=stdout), self.stderr

    def try_to_serve(self, *arguments: str | Path, under: Sequence[str] = (),
                     stdout: int = subprocess.DEVNULL) -> bool:
        process = self.launch(*arguments, under=under, stdout=stdout)
        until(lambda: "postern: ready" in self.stderr or process.poll() is not None, "start-up")
        self.has_served |= process.poll() is None
        return process.returncode is None

    def launch(self, *arguments: str | Path, under: Sequence[str] = (),
               stdout: int = subprocess.DEVNULL) -> subprocess.Popen[bytes]:
        """Does not wait for `serve` to be ready."""
        assert self.process is None
        with open(self.folder / "stderr", "wb") as stderr:
            self.process = subprocess.Popen(
                [*under, *self.launcher, self.binary, "serve",
                 *(arguments or ("--config", self.config))],
                env=self.env, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=stdout,
                stderr=stderr)
        return self.process

    def signal(self, number: int) -> None:
        assert self.process is not None
        self.process.send_signal(number)

    def wait(self, status: int = 0) -> None:
        """Waits for `serve` to exit so."""
        assert self.process is not None
        process, self.process = self.process, None
        try:
            process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
            raise AssertionError(f"postern did not exit\n{self.stderr}") from None
        assert not _SANITIZER_REPORT.search(self.stderr), self.stderr
        assert process.returncode == status, self.stderr

    def stop(self) -> None:
        self.drop_clients()
        self.signal(signal.SIGTERM)
        self.wait()

    def crash(self) -> None:
        self.signal(signal.SIGKILL)
        self.wait(-signal.SIGKILL)

    def memory(self, kind: str = "RssAnon") -> int:
        assert self.process is not None
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split(f"{kind}:")[1].split()[0]) * KIB

    def peak_memory(self) -> int:
        return self.memory("VmHWM")

    def cpu_time(self) -> float:
        """In seconds, of all threads."""
        assert self.process is not None
        clock = ctypes.c_int()
        assert ctypes.CDLL(None).clock_getcpuclockid(self.process.pid, ctypes.byref(clock)) == 0
        return time.clock_gettime(clock.value)

    def descriptors(self) -> int:
        assert self.process is not None
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def run(self, *arguments: str | Path,
            status: int | None = 0) -> subprocess.CompletedProcess[bytes]:
        """Runs a command, which must exit with `status`, or if that is None with 0, 1 or 2."""
        result = subprocess.run([self.binary, *arguments], env=self.env, cwd=self.folder,
                                stdin=subprocess.DEVNULL, capture_output=True,
                                timeout=4 * PATIENCE)
        said = result.stderr.decode(errors="replace")
        assert not _SANITIZER_REPORT.search(said), said
        expected = (0, 1, 2) if status is None else (status,)
        assert result.returncode in expected, f"{arguments}: {said}{result.stdout[:2000]!r}"
        return result

    def audit(self, command: str, *arguments: str | Path,
              status: int | None = 0) -> subprocess.CompletedProcess[bytes]:
        """Runs an `audit` command on this state directory, unless it is given a --log."""
        source = () if "--log" in arguments else ("--state-dir", str(self.state))
        return self.run("audit", command, *source, *arguments, status=status)

    def listed(self, *arguments: str | Path) -> list[Record]:
        return [json.loads(line)
                for line in self.audit("list", "--json", *arguments).stdout.splitlines()]

    def explain(self, method: str, url: str, address: str | None = None) -> Record:
        result = self.run("explain", "--config", self.config, "--session", "agent", "--json",
                          *(["--address", address] if address else []), method, url, status=None)
        assert result.stdout, result.stderr
        verdict: Record = json.loads(result.stdout)
        assert result.returncode == {"allow": 0, "deny": 1, "ask": 1}[verdict["decision"]]
        return verdict

    def call(self, method: str, path: str, body: object = None, *, status: int = 200) -> Record:
        """Calls the admin API, which must answer with `status`. Bytes are sent as they are."""
        if not isinstance(body, bytes):
            body = b"" if body is None else json.dumps(body).encode()
        folder = os.open(self.state, os.O_PATH)  # the whole path may be too long for a socket
        with socket.socket(socket.AF_UNIX) as sock:
            sock.connect(f"/proc/self/fd/{folder}/admin.sock")
            os.close(folder)
            wire = Wire(sock)
            with suppress(BrokenPipeError):
                wire.send(head(f"{method} {path} HTTP/1.1", [length(len(body))]) + body)
            response = Response.read_head(wire)
            response.read_body()
        assert response.status == status, response.body
        answer = dict(json.loads(response.body))
        openapi.check_answer(method, path, status, answer)
        return answer

    def create(self, **fields: Any) -> str:
        """Makes a session, by default with the policy `main`, and returns its NAME:TOKEN."""
        made = self.call("POST", "/v1/sessions", {"policy": "main", **fields}, status=201)
        return f"{made['name']}:{made['token']}"

    def client(self, scheme: str = "http", host: str = HOST, *, port: int | None = None,
               source: str | None = None, login: str | None = None,
               roots: Path | None = None) -> Client:
        """A new connection. For https it has been through CONNECT and a handshake that trusts
        `roots`, by default postern's CA."""
        client = Client(self.address, f"{host}:{port}" if port else host, source, login)
        self._clients.append(client)
        if scheme == "https":
            response = client.connect(f"{host}:{port or 443}")
            assert response.status == 200, response.body
            client.start_tls(trusting(roots or self.ca), host.strip("[]").rstrip("."))
        return client

    def drop_clients(self) -> None:
        while self._clients:
            self._clients.pop().reset()

    def refused(self, response: Response, status: int, reason: str) -> Record:
        """Checks that postern itself answered so, and returns the record that says why."""
        assert (response.status, response.phrase) == (status, reason), response.body
        assert response.get("Postern-Reason") == reason
        answer = json.loads(response.body)
        assert (answer["reason"], answer["id"]) == (reason, response.get("Postern-Id"))
        record = self.log.one("request", id=answer["id"])
        if record["decision"] != "deny":
            record = self.log.one("response", id=answer["id"])
        assert (record["status"], record["reason"]) == (status, reason)
        return record
