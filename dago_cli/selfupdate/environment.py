"""Building a release into a virtual environment of its own, and proving that it starts."""

from __future__ import annotations

import hashlib
import logging
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Collection, Iterator, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

from packaging.version import Version

from dago_cli.core.errors import DagoError
from dago_cli.core.urls import hide_url_secrets
from dago_cli.pointer import command_of
from dago_cli.selfupdate.bundle import Bundle
from dago_cli.selfupdate.extras import missing_packages
from dago_cli.selfupdate.requirements import render_pins, select_pins
from dago_cli.selfupdate.wheel import file_name

INSTALL_SECONDS = 1800
START_SECONDS = 60

_ONLY_SIGNED = ("--require-hashes", "--no-deps", "--only-binary", ":all:")
# These would send the packages somewhere other than the new environment.
_ELSEWHERE = ("PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_PYTHON")
_UV_FOR_PIP = {"PIP_INDEX_URL": "UV_DEFAULT_INDEX", "PIP_EXTRA_INDEX_URL": "UV_EXTRA_INDEX_URL"}


def build_environment(
    folder: Path, bundle: Bundle, extras: Collection[str], *, prefer_uv: bool = False
) -> None:
    """Install a release in `folder`, which is its final place: an environment cannot be moved."""
    _install_step([sys.executable, "-I", "-m", "venv", "--without-pip", str(folder)])
    paths = sysconfig.get_paths("venv", vars={"base": str(folder), "platbase": str(folder)})
    python = str(Path(paths["scripts"], "python.exe" if sys.platform == "win32" else "python"))
    for settings in Path(sys.prefix).glob("pip.*"):  # from `pip config --site`
        shutil.copy(settings, folder)

    wheel = folder / file_name(bundle.wheel)
    wheel.write_bytes(bundle.wheel.content)
    digest = hashlib.sha256(bundle.wheel.content).hexdigest()
    pins = [pin for pin in select_pins(bundle.pins, extras) if pin.name != bundle.wheel.name]
    listing = folder / "requirements.txt"
    own_line = f"{bundle.wheel.name} @ {wheel.as_uri()} --hash=sha256:{digest}\n"
    listing.write_text(render_pins(pins) + own_line, "utf-8")
    _install(_installers(python, prefer_uv=prefer_uv), listing)
    wheel.unlink()

    if missing := missing_packages(Path(paths["purelib"]), extras):
        wanted = f"dago[{','.join(sorted(extras))}]" if extras else "dago"
        raise DagoError(
            f"The release's requirements leave out what {wanted} needs: {', '.join(missing)}.",
            hint="Nothing installs without a signed hash, so the publisher has to add them. "
            "The active version is unchanged.",
            code="incomplete_release",
        )


def check_start(folder: Path, version: Version) -> None:
    """Start the new environment's dago exactly as the launcher will, and raise if it fails."""
    failure, code = f"dago {version} does not start", "cannot_start"
    command = command_of(str(folder))
    if command is None:
        raise DagoError(f"{failure}: its wheel has no `dago` command.", code=code)
    said = _run([*command, "--version"], failure, code, START_SECONDS).strip()
    try:
        right = Version(said.removeprefix("dago ")) == version
    except ValueError:
        right = False
    if not right:
        raise DagoError(
            f"{failure} as itself: `dago --version` printed {said[:80]!r}.",
            hint="If PYTHONPATH names another copy of dago, unset it.",
            code=code,
        )


def _install(installers: Iterator[list[str]], listing: Path) -> None:
    failures = []
    for installer in installers:
        try:
            return _install_step([*installer, *_ONLY_SIGNED, "-r", str(listing)])
        except DagoError as failure:
            failures.append(failure)
    if failures:
        raise failures[0]
    raise DagoError(
        "There is nothing to install the release with: this Python has neither ensurepip nor "
        "pip, and uv is not on PATH.",
        hint="Install one of them. On Debian and Ubuntu:\n    sudo apt install python3-venv",
        code="no_installer",
    )


def _installers(python: str, *, prefer_uv: bool) -> Iterator[list[str]]:
    """The installers to try. If uv installed dago, only uv may know where packages are."""
    uv = _uv(python)
    if uv and prefer_uv:
        yield uv
    if pip := _pip(python):
        yield pip
    elif uv and not prefer_uv:
        yield uv


def _pip(python: str) -> list[str] | None:
    """A command that installs with pip, or None if there is no pip to be had.

    Environments of pipx and uv have no pip, and Debian's Python may have no ensurepip.
    """
    # Reinstall, so that nothing already in sight passes for a signed package of that version.
    install = ["install", "--force-reinstall", "--no-user", "--quiet"]
    install += ["--no-input", "--disable-pip-version-check"]
    if find_spec("ensurepip"):
        _install_step([python, "-I", "-m", "ensurepip"])
        return [python, "-I", "-m", "pip", *install]
    for other in (sys.executable, os.path.realpath(sys.executable)):
        if _has_pip(other):
            return [other, "-P", "-m", "pip", "--python", python, *install]
    return None


def _uv(python: str) -> list[str] | None:
    if (uv := shutil.which("uv")) is None:
        return None
    # Without --project, uv would take settings from the folder that the user happens to be in.
    places = ["--python", python, "--project", str(Path(python).parent)]
    return [uv, "pip", "install", "--quiet", *places, *_uv_options(os.environ)]


def _has_pip(python: str) -> bool:
    done = subprocess.run([python, "-P", "-m", "pip", "--version"], capture_output=True)
    return done.returncode == 0


def _uv_options(variables: Mapping[str, str]) -> list[str]:
    """Options that give uv the settings in pip's variables, which it ignores."""
    options = [f"--find-links={place}" for place in variables.get("PIP_FIND_LINKS", "").split()]
    if variables.get("PIP_NO_INDEX", "").lower() in ("1", "y", "yes", "t", "true", "on"):
        options.append("--no-index")
    return options


def _install_step(command: Sequence[str]) -> None:
    env = {name: value for name, value in os.environ.items() if name not in _ELSEWHERE}
    # As variables, not options: an index's address may hold a password.
    env = {uv: env[pip] for pip, uv in _UV_FOR_PIP.items() if pip in env} | env
    _run(command, "The release could not be installed", "install_failed", INSTALL_SECONDS, env)


def _run(
    command: Sequence[str],
    failure: str,
    code: str,
    seconds: float,
    env: Mapping[str, str] | None = None,
) -> str:
    logging.getLogger(__name__).debug("running %s", hide_url_secrets(" ".join(command)))
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            env=env,
            timeout=seconds,
        )
    except subprocess.TimeoutExpired as cause:
        raise DagoError(f"{failure}: it was stopped after {seconds:g} s.", code=code) from cause
    if done.returncode != 0:
        lines = [line for line in (done.stdout + done.stderr).splitlines() if line.strip()]
        quoted = "".join(f"\n    {line[:300]}" for line in lines[-8:])
        raise DagoError(
            hide_url_secrets(f"{failure} (exit code {done.returncode}).{quoted}"), code=code
        )
    return done.stdout
