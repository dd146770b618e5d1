"""The guards on the build can fail: the hardening check, and the floor on llhttp's version."""

import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = """
#include <stdio.h>
int main(int argc, char **argv) { char s[9]; sprintf(s, "%d", argc); return puts(s); }
"""
HARDENED = "-O2 -fPIE -pie -fstack-protector-strong -D_FORTIFY_SOURCE=2 -Wl,-z,relro,-z,now".split()


def run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("flags, lacks", [
    ([], []),
    (["-no-pie"], ["PIE"]),
    (["-Wl,-z,norelro"], ["RELRO"]),
    (["-Wl,-z,lazy"], ["immediate binding"]),
    (["-Wl,-z,execstack"], ["a non-executable stack"]),
    (["-fno-stack-protector"], ["the stack protector"]),
    (["-U_FORTIFY_SOURCE"], ["FORTIFY"]),
])
def test_each_missing_protection_is_named(
    tmp_path: Path, flags: list[str], lacks: list[str]
) -> None:
    source, binary = tmp_path / "a.c", tmp_path / "a"
    source.write_text(PROGRAM)
    run("gcc", *HARDENED, *flags, source, "-o", binary).check_returncode()
    check = run(ROOT / "test/tools/check_hardening", binary)
    assert check.stdout.splitlines() == [f"{binary} lacks {name}" for name in lacks]
    assert check.returncode == len(lacks)


@pytest.mark.parametrize("version, accepted", [("9.2.0", False), ("10.0.0", True)])
def test_cmake_refuses_an_old_llhttp(tmp_path: Path, version: str, accepted: bool) -> None:
    parts = zip(["MAJOR", "MINOR", "PATCH"], version.split("."))
    (tmp_path / "llhttp.h").write_text(
        "".join(f"#define LLHTTP_VERSION_{part} {number}\n" for part, number in parts))
    cmake = run("cmake", "-S", ROOT, "-B", tmp_path / "build", f"-DLLHTTP_INCLUDE_DIR={tmp_path}")
    assert (cmake.returncode == 0) == accepted
    assert (f"llhttp {version}" in cmake.stderr) != accepted
