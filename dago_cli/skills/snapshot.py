"""One commit of a repository, read from git's objects.

Nothing is checked out, so no hook, filter or submodule of the source comes into play.
"""

from __future__ import annotations

import io
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from dago_cli.core.errors import DagoError, TimeLimitError
from dago_cli.core.secret import scrub
from dago_cli.core.urls import hide_url_secrets
from dago_cli.skills.source import PROTOCOLS, Source

_TIMEOUT = 600
# A tree can name the same subtree over and over, so a tiny repository can list without end.
_MAX_LISTING = 32 << 20
# A hook exports these for its own repository.
_OTHER_REPOSITORY = re.compile(r"GIT_(\w*DIR|WORK_TREE|INDEX_FILE|\w*OBJECT_\w+|NAMESPACE)")
_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
}
# A login reaches git through its environment, since anyone can read a process's arguments.
_LOGIN_HELPER = (
    '!f() { printf "username=%s\\npassword=%s\\n" "$DAGO_GIT_USER" "$DAGO_GIT_PASSWORD"; }; f'
)


class TreeEntry(NamedTuple):
    mode: str
    blob: str
    size: int


@contextmanager
def fetched(source: Source, *, interactive: bool) -> Iterator[SourceSnapshot]:
    """Fetch the source into a scratch folder. Git may ask for credentials only if `interactive`."""
    with tempfile.TemporaryDirectory(prefix="dago-skills-") as scratch:
        # Git's question would quote a token that stands as the user's name.
        yield SourceSnapshot(source, Path(scratch), interactive and not source.login)


class SourceSnapshot:
    def __init__(self, source: Source, scratch: Path, interactive: bool) -> None:
        self.source, self._interactive = source, interactive
        self._command = [
            *("git", f"--git-dir={scratch}", "-c", f"core.hooksPath={os.devnull}"),
            *("-c", "gc.auto=0", "-c", "maintenance.auto=false"),
        ]
        self._env = {k: v for k, v in os.environ.items() if not _OTHER_REPOSITORY.fullmatch(k)}
        self._env["GIT_ALLOW_PROTOCOL"] = ":".join(PROTOCOLS)
        self._env |= {} if interactive else _NO_PROMPTS
        if source.login:
            self._use_login()
        self._git("init", "--quiet", "--bare", "--template=")
        self.commit = self._fetch()
        self.entries = self._list()

    def read(self, paths: Sequence[str]) -> list[bytes]:
        entries = [self.entries[path] for path in paths]
        names = "".join(f"{entry.blob}\n" for entry in entries)
        stream, contents = io.BytesIO(self._git("cat-file", "--batch", feed=names.encode())), []
        for entry in entries:
            stream.readline()
            contents.append(stream.read(entry.size + 1)[:-1])
        return contents

    def _use_login(self) -> None:
        """For the source's own host only, and in place of helpers that would store it."""
        user, _, password = self.source.login.partition(":")
        self._env |= {"DAGO_GIT_USER": unquote(user), "DAGO_GIT_PASSWORD": unquote(password)}
        url = urlsplit(self.source.url)
        helper = f"credential.{url.scheme}://{url.netloc}.helper={_LOGIN_HELPER}"
        self._command += ["-c", "credential.helper=", "-c", helper]

    def _fetch(self) -> str:
        url, ref = self.source.url, self.source.ref or "HEAD"
        fetch = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules")
        try:
            self._git(*fetch, "--depth=1", "--", url, ref)
            ref = "FETCH_HEAD"
        except DagoError as error:
            if isinstance(error, TimeLimitError) or not re.fullmatch("[0-9a-f]{7,40}", ref):
                raise
            # No server hands out a commit by a short name, and some by no name at all.
            self._git(*fetch, "--", url, "refs/heads/*:refs/heads/*", "refs/tags/*:refs/tags/*")
        return self._git("rev-parse", f"{ref}^{{commit}}", "--").split()[0].decode()

    def _list(self) -> dict[str, TreeEntry]:
        with self._running("ls-tree", "-r", "-z", "--long", "--full-tree", self.commit) as git:
            assert git.stdout is not None
            listing = git.stdout.read(_MAX_LISTING + 1)
            if len(listing) > _MAX_LISTING:
                raise self._failure(f"Its list of files is over {_MAX_LISTING >> 20} MiB.")
        if git.returncode:
            raise self._failure("git could not list its files.")
        entries = {}
        for line in listing.decode(errors="surrogateescape").split("\0")[:-1]:
            about, _, path = line.partition("\t")
            mode, _kind, blob, size = about.split()
            entries[path] = TreeEntry(mode, blob, int(size) if size.isdigit() else 0)
        return entries

    def _git(self, *args: str, feed: bytes = b"") -> bytes:
        with self._running(*args, stderr=subprocess.PIPE) as git:
            try:
                output, errors = git.communicate(feed, timeout=_TIMEOUT)
            except subprocess.TimeoutExpired as cause:
                message = f"Fetching {self.source} took over {_TIMEOUT // 60} minutes."
                hint = "Clone it yourself, and give its folder."
                raise TimeLimitError(message, hint=hint) from cause
        if git.returncode:
            said = errors.decode(errors="replace").strip().splitlines()[:6]
            raise self._failure("git says:" + "".join(f"\n  {line}" for line in said if line))
        return output

    @contextmanager
    def _running(
        self, *args: str, stderr: int = subprocess.DEVNULL
    ) -> Iterator[subprocess.Popen[bytes]]:
        """If the block fails or is interrupted, git ends, along with the helpers that it began."""
        try:
            git = subprocess.Popen(
                [*self._command, *args],
                env=self._env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                start_new_session=not self._interactive,  # ssh asks on the session's terminal
            )
        except FileNotFoundError:
            raise DagoError("Fetching skills needs git.", hint="Install git.") from None
        with git:
            try:
                yield git
            except BaseException:
                # Where git shares the terminal, a Ctrl-C has reached its helpers already.
                if sys.platform != "win32" and not self._interactive:
                    with suppress(ProcessLookupError, PermissionError):
                        os.killpg(git.pid, signal.SIGKILL)
                git.kill()
                raise

    def _failure(self, reason: str) -> DagoError:
        login = self.source.login.split(":")
        return DagoError(
            f"Cannot fetch {self.source}. "
            + scrub(hide_url_secrets(reason), [*login, *map(unquote, login)]),
            hint="Check the address and the ref. For a private repository, set git up so that "
            "`git ls-remote` reaches it without asking.",
            code="fetch_failed",
        )
