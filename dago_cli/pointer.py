"""The pointer file, which names the updated environment that an install hands over to.

Every command loads this module, so it imports only os and sys. An install's launcher is never
updated: whatever a later dago writes here must stay readable by the first release.
"""

# ruff: noqa: PTH100, PTH111, PTH117, PTH118, PTH120, PTH123
import os
import sys

FILE_NAME = "pointer"
_HEADER = "dago-pointer 1"


class Pointer:
    """`package` and `installed` are the outer install's folder and its version at the time.

    `current` and `previous` name environments beside the file. Empty means the outer install.
    """

    __slots__ = ("current", "installed", "package", "previous")

    def __init__(self, *, package: str, installed: str, current: str, previous: str) -> None:
        self.package = package
        self.installed = installed
        self.current = current
        self.previous = previous

    def encode(self) -> bytes:
        lines = [_HEADER, *(f"{name}={getattr(self, name)}" for name in self.__slots__), ""]
        return os.fsencode("\n".join(lines))


def read_pointer(store: str) -> Pointer | None:
    """None if there is none. A ValueError says why the file cannot be used."""
    try:
        with open(os.path.join(store, FILE_NAME), "rb") as file:
            # sudo may keep HOME, and root must not run code that the user can change.
            if sys.platform != "win32" and os.fstat(file.fileno()).st_uid not in (0, os.geteuid()):
                raise ValueError("belongs to another user")
            header, *lines = os.fsdecode(file.read(65536)).replace("\r\n", "\n").split("\n")
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as cause:
        raise ValueError(f"cannot be read ({cause.strerror})") from cause
    if header != _HEADER:
        newer = header.removeprefix("dago-pointer ").isdigit()
        raise ValueError("was written by a newer dago" if newer else "is damaged")
    fields = dict(line.split("=", 1) for line in lines if "=" in line)
    if not fields.keys() >= set(Pointer.__slots__) or not all(
        _is_name(fields[slot]) for slot in ("current", "previous")
    ):
        raise ValueError("is damaged")
    return Pointer(**{name: fields[name] for name in Pointer.__slots__})


def _is_name(text: str) -> bool:
    return not text.startswith(".") and all(c.isalnum() or c in "._+!" for c in text)


def updates_dir() -> str:
    """A folder in the user's data folder, found without platformdirs, which is slow to import."""
    if moved := os.environ.get("DAGO_DATA_DIR"):
        return os.path.abspath(os.path.join(os.path.expanduser(moved), "updates"))
    if sys.platform == "win32":
        variable, usual = "LOCALAPPDATA", r"~\AppData\Local"
    elif sys.platform == "darwin":
        variable, usual = "XDG_DATA_HOME", "~/Library/Application Support"
    else:
        variable, usual = "XDG_DATA_HOME", "~/.local/share"
    base = os.environ.get(variable, "")
    base = base if os.path.isabs(base) else os.path.expanduser(usual)
    return os.path.join(base, "dago", "updates")


def this_package() -> str:
    return os.path.dirname(os.path.realpath(__file__))


def store_of(package: str) -> str:
    """Each install has a store of its own, so that updating one leaves the others alone."""
    # A remainder is digest enough to tell a user's few installs apart, and spares hashlib.
    key = int.from_bytes(os.fsencode(os.path.normcase(package))) % 0x9E3779B97F4A7C55
    return os.path.join(updates_dir(), f"{key:016x}")


def command_of(environment: str) -> list[str] | None:
    """The command that starts the environment's dago, or None if parts of it are gone."""
    if sys.platform == "win32":
        command = [os.path.join(environment, "Scripts", "dago.exe")]
    else:
        command = [os.path.join(environment, "bin", name) for name in ("python", "dago")]
    needed = [*command, os.path.join(environment, "pyvenv.cfg")]
    return command if all(map(os.path.isfile, needed)) else None
