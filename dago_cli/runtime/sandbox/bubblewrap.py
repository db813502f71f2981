"""The command line that puts a program under bubblewrap, and whether this machine can run it."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from dago_cli.core.errors import WorkspaceError

MIB = 2**20
PATH = "/usr/local/bin:/usr/bin:/bin:/run/bin"

# Root is exempt from the limit on processes, and could leave a setuid file behind. So it hands
# over to this id, which no account has: daemons that run as `nobody` must not share its files.
UNPRIVILEGED = 65533

ISOLATION = (
    "--unshare-all",
    "--unshare-user",
    "--disable-userns",
    "--die-with-parent",
    "--new-session",
    "--as-pid-1",  # so that bubblewrap ends only when every process inside has
)

# Programs and their settings. The rest of /etc can hold passwords.
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
_SETTINGS = ("/etc/alternatives", "/etc/fonts", "/etc/ld.so.cache", "/etc/libreoffice")
_NETWORK = ("/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf")
_AUTHORITIES = ("/etc/ssl/certs", "/etc/pki/ca-trust", "/etc/pki/tls/certs")
_ACCOUNTS = {
    "/etc/passwd": b"agent:x:1000:1000::/tmp:/bin/sh\n",
    "/etc/group": b"agent:x:1000:\n",
}
_OWN_LOOPBACK = {"/etc/hosts": b"127.0.0.1 localhost sandbox\n"}
_VARIABLES = {"PATH": PATH, "HOME": "/tmp", "USER": "agent", "LANG": "C.UTF-8"}


class Limits(NamedTuple):
    """The resources that a sandbox may use.

    `memory` is for each process, and threads count as `processes`.

    `tmp_size` holds for /dev/shm, and for a /tmp that is no folder of the host's.
    """

    processes: int = 128
    memory: int = 1024 * MIB
    file_size: int = 25 * MIB
    open_files: int = 1024
    tmp_size: int = 64 * MIB


class Launch(NamedTuple):
    """A bubblewrap command line. Start `argv` with `pass_fds=fds` and `env={}`."""

    argv: list[str]
    fds: list[int]


@dataclass(frozen=True, kw_only=True)
class Sandbox:
    """All that a program can reach besides the system's programs.

    `read_only` and `writable` give the host's folder for each path inside, and `files` the content.
    Without a folder of the host's, /tmp is in memory and ends with the program.
    """

    read_only: Mapping[str, Path] = field(default_factory=dict)
    writable: Mapping[str, Path] = field(default_factory=dict)
    files: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    network: bool = False
    folder: str = "/"  # where the program starts
    limits: Limits = field(default_factory=Limits)

    @contextmanager
    def launch(self, program: Sequence[str], *extra: str) -> Iterator[Launch]:
        """How to start the program, good for one start. `extra` are options of bubblewrap's."""
        contents = {**_ACCOUNTS, **({} if self.network else _OWN_LOOPBACK), **self.files}
        with ExitStack() as stack:
            files = {
                path: stack.enter_context(in_memory(content)) for path, content in contents.items()
            }
            options = [*self._options(files), *extra]
            if any("\0" in option for option in options):
                raise ValueError("A variable or a path for the sandbox holds a NUL.")
            # Anyone on the machine can read a command line, and a variable may be a token.
            args = stack.enter_context(in_memory(b"".join(os.fsencode(o) + b"\0" for o in options)))
            bwrap = [*_leave_root(), _find("bwrap"), "--args", str(args), "--"]
            # Process 1 ignores signals and inherits orphans, which few programs expect.
            first = ["/bin/sh", "-c", '"$@"; exit $?', "sh"]
            yield Launch([*bwrap, *first, *self._prlimit(), *program], [args, *files.values()])

    def _options(self, files: Mapping[str, int]) -> Iterator[str]:
        yield from ISOLATION
        yield from ("--uid", "1000", "--gid", "1000", "--hostname", "sandbox")
        if self.network:
            yield "--share-net"
        for path in (*_SYSTEM, *_SETTINGS, *(_NETWORK + _AUTHORITIES if self.network else ())):
            yield from ("--ro-bind-try", path, path)
        yield from ("--proc", "/proc", "--dev", "/dev")
        # Many scripts ask for `python`, which Debian does not have.
        yield from ("--symlink", system_python(), "/run/bin/python")
        for path in ("/dev/shm", "/tmp"):
            if path not in self.writable:
                yield from ("--size", str(self.limits.tmp_size), "--tmpfs", path)
        # Sorted, so that a folder does not cover one that lies inside it.
        for path, source in sorted({**self.writable, **self.read_only}.items()):
            yield from ("--ro-bind" if path in self.read_only else "--bind", str(source), path)
        for path, fd in files.items():
            yield from ("--file", str(fd), path)
        # Both are in memory, and have no size limit.
        yield from ("--remount-ro", "/dev", "--remount-ro", "/")
        yield from ("--chdir", self.folder, "--clearenv")
        for name, value in (_VARIABLES | dict(self.variables)).items():
            yield from ("--setenv", name, value)

    def _prlimit(self) -> list[str]:
        """Inside, where the count of processes is the sandbox's own and not the user's."""
        return [
            "prlimit",
            f"--nproc={self.limits.processes}",
            f"--data={self.limits.memory}",
            f"--fsize={self.limits.file_size}",
            f"--nofile={self.limits.open_files}",
            "--core=0",
            "--",
        ]


@contextmanager
def in_memory(content: bytes) -> Iterator[int]:
    """The descriptor of a file with this content, which has no name."""
    with os.fdopen(os.memfd_create("dago"), "w+b") as file:
        file.write(content)
        file.seek(0)
        yield file.fileno()


def system_python() -> str:
    """The Python that a sandbox has, which is seldom the one that dago runs on."""
    return shutil.which("python3", path=PATH) or "/usr/bin/python3"


def is_root() -> bool:
    return os.geteuid() == 0


@cache  # a failure is not cached, so a machine that is mended needs no restart
def require_sandbox() -> None:
    """Raises, with the way to mend it, unless a command really runs in a sandbox here."""
    if sys.platform != "linux":
        raise unavailable(
            "it needs Linux",
            "Deploy to a `dago serve` on Linux, or run dago in a Linux VM or in WSL 2.",
        )
    with Sandbox().launch(["python3", "-I", "-S", "-c", ""]) as launch:
        try:
            done = subprocess.run(
                launch.argv,
                pass_fds=launch.fds,
                env={},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=30,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise unavailable("bubblewrap does not start", "Install it again.") from error
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise unavailable(f"bubblewrap failed ({said})", _remedy(said))


def sandbox_problem() -> WorkspaceError | None:
    """Why there is no sandbox on this machine, if there is none."""
    try:
        require_sandbox()
    except WorkspaceError as error:
        return error
    return None


def unavailable(why: str, hint: str) -> WorkspaceError:
    message = f"There is no sandbox on this machine, because {why}."
    return WorkspaceError(message, hint=hint, code="no_sandbox", status=424)


def _remedy(said: str) -> str:
    if "Unknown option" in said:
        return "Install bubblewrap 0.8 or later."
    if "python3" in said or "prlimit" in said:
        return "Install the system's packages python3 and util-linux."
    return (
        "Allow user namespaces. On Ubuntu, give bwrap an AppArmor profile with `userns`. In "
        "Docker, use --security-opt with seccomp=unconfined, apparmor=unconfined and "
        "systempaths=unconfined."
    )


def _leave_root() -> list[str]:
    if not is_root():
        return []
    return [
        _find("setpriv"),
        f"--reuid={UNPRIVILEGED}",
        f"--regid={UNPRIVILEGED}",
        "--clear-groups",
    ]


def _find(program: str) -> str:
    if found := shutil.which(program):
        return found
    package = "bubblewrap" if program == "bwrap" else "util-linux"
    raise unavailable(
        f"{package} is not installed", f"Install it, as with `apt-get install {package}`."
    )
