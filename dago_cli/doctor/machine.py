"""Offline checks of this machine: the install, its files and its network settings."""

from __future__ import annotations

import os
import platform
import shlex
import sys
from collections.abc import Iterator
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from urllib.request import getproxies

from dago_cli import pointer
from dago_cli.config import envfile
from dago_cli.config.logins import credentials_file
from dago_cli.config.paths import config_file, local_database, pins_dir
from dago_cli.core.errors import ConfigError, MissingExtraError
from dago_cli.core.hints import suggest
from dago_cli.core.target import LOCAL, Target
from dago_cli.core.words import count
from dago_cli.deploy.pins import Pin, all_pins
from dago_cli.doctor.finding import Finding, fail, failure, ok, warn
from dago_cli.doctor.redact import origin
from dago_cli.http.client import httpx, new_client
from dago_cli.providers.table import connect
from dago_cli.runtime.sandbox.bubblewrap import sandbox_problem
from dago_cli.selfupdate.install import describe_install
from dago_cli.service.store.location import open_database

MAX_PIN_FINDINGS = 20

_EXTRA_MODULES = ("deepagents", "langchain_openai", "mcp", "uvicorn")
_OTHERS_ANYTHING, _ANYONE_WRITES = 0o077, 0o002


def check_install() -> Iterator[Finding]:
    install = describe_install()
    how = f"{install.method} install"
    if install.outer_version != install.version:
        how = f"updated from a {how} of {install.outer_version}"
    system = f"Python {platform.python_version()}, {platform.system()}"
    yield ok("install", f"dago {install.version} ({how}), {system}")
    try:
        pointer.read_pointer(str(install.store))
    except ValueError as problem:
        yield warn(
            "install",
            f"The update pointer {problem}, so no update is in use.",
            f"Delete {install.store / pointer.FILE_NAME}, then update again.",
        )


def check_permissions(folder: Path) -> Iterator[Finding]:
    if sys.platform == "win32":
        yield ok("permissions", "Not checked: your profile's access lists apply.")
        return
    private = [
        envfile.user_env_file(),
        envfile.nearest_env_file(folder),
        local_database(),
        pins_dir(),
    ]
    findings = [
        warn("permissions", f"Other users have access to {path}.", _chmod(path))
        for path in private
        if path and _mode(path) & _OTHERS_ANYTHING
    ]
    if _mode(path := credentials_file()) & _OTHERS_ANYTHING:
        findings.append(fail("permissions", f"Other users have access to {path}.", _chmod(path)))
    if _mode(path := config_file()) & _ANYONE_WRITES:
        message = f"Any user can change {path}, which says where keys are sent."
        findings.append(fail("permissions", message, _chmod(path)))
    yield from findings or [ok("permissions", "No private file is open to other users.")]


def _mode(path: Path) -> int:
    return path.stat().st_mode if path.exists() else 0


def _chmod(path: Path) -> str:
    return f"Make it yours alone:\n    chmod go-rwx {shlex.quote(str(path))}"


def check_proxy() -> Iterator[Finding]:
    proxies = getproxies()
    proxy = proxies.get("https") or proxies.get("all")
    try:
        new_client().close()
    except ConfigError as error:
        if error.code == "proxy":
            yield failure("proxy", error)
            return
    if proxy:
        exceptions = ", except for the hosts in NO_PROXY" if proxies.get("no") else ""
        yield ok("proxy", f"HTTPS goes through {origin(proxy)}{exceptions}.")
    elif proxies.get("http"):
        yield warn(
            "proxy",
            "HTTP_PROXY is set, but dago speaks only HTTPS and so goes direct.",
            "If you need the proxy, set HTTPS_PROXY too.",
        )
    else:
        yield ok("proxy", "None is set.")


def check_ca() -> Iterator[Finding]:
    if bundle := os.environ.get("SSL_CERT_FILE"):
        try:
            httpx.create_ssl_context()
        except OSError:
            reason = "holds no PEM certificate" if Path(bundle).is_file() else "is not a file"
            fix = "Point SSL_CERT_FILE at a PEM file of CA certificates, or unset it."
            yield fail("ca", f"SSL_CERT_FILE ({bundle}) {reason}.", fix)
        else:
            yield ok("ca", f"Trusting SSL_CERT_FILE ({bundle}).")
    elif folder := os.environ.get("SSL_CERT_DIR"):
        if any(Path(part).is_dir() for part in folder.split(os.pathsep)):
            yield ok("ca", f"Trusting SSL_CERT_DIR ({folder}).")
        else:
            yield fail("ca", f"SSL_CERT_DIR ({folder}) is not a folder.", "Correct or unset it.")
    elif other := [n for n in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE") if os.environ.get(n)]:
        message = f"{other[0]} is set, but dago does not read it."
        yield warn("ca", message, "Set SSL_CERT_FILE to the same file.")
    else:
        yield ok("ca", "Trusting the public certificate authorities.")


def check_pins() -> Iterator[Finding]:
    pins = all_pins()
    findings = [finding for path, pin in pins if (finding := _pin_fault(path, pin))]
    yield from findings[:MAX_PIN_FINDINGS]
    if rest := findings[MAX_PIN_FINDINGS:]:
        yield warn("pins", f"{len(rest):,} more need care.", "Mend those above to see them.")
    if not findings:
        yield ok("pins", f"{len(pins):,} on this machine, all sound." if pins else "None yet.")


def _pin_fault(path: Path, pin: Pin | None) -> Finding | None:
    remove = f"Delete it; a deploy finds its agent without it:\n    {path}"
    if pin is None:
        return warn("pins", "A pin is corrupt, or is from a newer dago.", remove)
    if not os.path.exists(pin.project_root):  # noqa: PTH110 (never raises)
        return warn("pins", f"A pin is orphaned: {pin.project_root} is gone.", remove)
    if pin.unconfirmed:
        deploy = suggest(
            "deploy",
            folder=pin.project_root,
            env=pin.environment,
            workspace=None,
            env_workspace=None,
        )
        return warn(
            "pins",
            f"A create on {origin(pin.endpoint)} is unconfirmed: it may or may not have landed.",
            f"Deploy to that workspace again, which looks before it creates:\n    {deploy}",
        )
    return None


def check_local_workspace() -> Iterator[Finding]:
    path = local_database()
    if not path.exists():
        yield ok("local_workspace", "Not used yet.")
        return
    with connect(Target(LOCAL, name=LOCAL)) as workspace:
        agents = len(workspace.agents.list())
    with closing(open_database(path)) as database, database.read() as db:
        verdict = db.execute("PRAGMA quick_check(1)").fetchone()[0]
    if verdict == "ok":
        yield ok("local_workspace", f"{count(agents, 'agent')} in {path}")
    else:
        fix = "Restore it from a backup, or move it away to start with an empty workspace."
        yield fail("local_workspace", f"{path} is damaged.", fix)


def check_local_extra(*, wanted: bool) -> Iterator[Finding]:
    if all(map(find_spec, _EXTRA_MODULES)):
        yield ok("local_extra", "Installed.")
        return
    missing = MissingExtraError("Running or serving agents on this machine", "local")
    yield Finding("local_extra", "warn" if wanted else "skip", missing.message, missing.hint)


def check_sandbox(*, wanted: bool) -> Iterator[Finding]:
    if problem := sandbox_problem():
        yield Finding("sandbox", "fail" if wanted else "skip", problem.message, problem.hint)
    else:
        yield ok("sandbox", "A command ran under bubblewrap.")
