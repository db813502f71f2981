"""A pytest plugin that lends Linux's git to tests under Wine: `pytest -p tests.support.wine`."""

import ctypes
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

# Wine's pipes and environment do not reach a Linux program, so files and `env` carry them.
_SCRIPT = 'd=$1; cd "$2"; shift 2; exec env -i PATH=/usr/bin "$@" <"$d/in" >"$d/out" 2>"$d/err"'
_DRIVE = re.compile(r"(?i)(?:(?<=//)/)?\bz:[\\/]")  # Z: is Linux's root
_run, _start = subprocess.run, subprocess.Popen.__init__


def pytest_configure():
    subprocess.run, subprocess.Popen.__init__ = run, start


def run(args, **options):
    if not _is_git(args, options):
        return _run(args, **options)
    code, *streams = _git(args, options.get("env") or os.environ, options.get("input") or b"")
    if options.get("text"):
        streams = [stream.decode() for stream in streams]
    done = subprocess.CompletedProcess(args, code, *streams)
    if options.get("check"):
        done.check_returncode()
    return done


def start(process, args, *rest, **options):
    """A caller that reads as git writes needs a Windows process, which is this file."""
    relay = [sys.executable, "-I", __file__, *args]
    _start(process, relay if _is_git(args, options) else args, *rest, **options)


def _is_git(args, options):
    """A test that cuts PATH down to one folder wants git to be missing."""
    return args[0] == "git" and os.pathsep in (options.get("env") or os.environ).get("PATH", "")


def _git(args, env, feed):
    if "--stdin-paths" in args:
        feed = "\n".join(map(_for_linux, feed.decode().split("\n"))).encode()
    variables = [f"{name}={env[name]}" for name in env if re.match("GIT_|XDG_|HOME$", name)]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in").write_bytes(feed)
        words = ["/bin/sh", "-c", _SCRIPT, "sh", folder, Path.cwd(), *variables, *args]
        argv = [_for_linux(str(word)).encode() for word in words]
        spawn = ctypes.windll.ntdll["__wine_unix_spawnvp"]
        code = spawn((ctypes.c_char_p * (len(argv) + 1))(*argv), True)
        out, err = Path(folder, "out").read_bytes(), Path(folder, "err").read_bytes()
    if "check-ignore" in args:  # it names the file of each rule, before the line's number
        out = re.sub(rb"(?<![^\0])/(?=[^\0]*\0\d+\0)", b"Z:/", out)
    return code, out, err


def _for_linux(text):
    text = re.sub(r"(?i)\bc:(?=[\\/])", f"Z:{os.environ['WINEPREFIX']}/drive_c", text)
    return _DRIVE.sub("/", text).replace("\\", "/") if _DRIVE.search(text) else text


if __name__ == "__main__":
    given = sys.stdin.buffer.read() if "cat-file" in sys.argv else b""
    status, output, errors = _git(sys.argv[1:], os.environ, given)
    sys.stdout.buffer.write(output)
    sys.stderr.buffer.write(errors)
    sys.exit(status)
