"""The server's API key and certificate, kept so that exported variables survive a restart."""

from __future__ import annotations

import os
import re
import ssl
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import certifi
from filelock import FileLock

from dago_cli.core.errors import ConfigError
from dago_cli.core.secret import Secret
from dago_cli.server import certificate
from dago_cli.service.store.keys import new_secret
from dago_cli.system.disk import write_atomic

_CERTIFICATE = re.compile(rb"-----BEGIN [A-Z ]*CERTIFICATE-----[^-]+-----END [A-Z ]+-----")
_API_KEY = re.compile(rb"[!-~]{16,}")


@dataclass(frozen=True)
class OwnCertificate:
    """The files of the certificate that the server made for itself.

    `bundle` holds the server's authority and all that this shell trusts already.
    """

    key_pair: Path
    bundle: Path


def load_certificate(folder: Path, now: datetime) -> OwnCertificate:
    """Read it from the folder, making one if it is missing or has expired."""
    key_pair, bundle = folder / "server.pem", folder / "ca-bundle.pem"
    with _locked(folder):
        pem = _read(key_pair)
        if not certificate.is_usable(pem, now):
            pem = certificate.new_key_pair(now)
            write_atomic(key_pair, pem, private=True)
        # SSL_CERT_FILE replaces a program's trust. With our authority alone in it, every other
        # HTTPS call from the shell that exports it would fail.
        texts = [certificate.authority(pem), *map(_read, _trusted_files())]
        blocks = dict.fromkeys(block for text in texts for block in _CERTIFICATE.findall(text))
        if (content := b"\n".join(blocks) + b"\n") != _read(bundle):
            write_atomic(bundle, content, private=True)
    return OwnCertificate(key_pair, bundle)


def load_api_key(path: Path) -> Secret:
    with _locked(path.parent):
        if not path.exists():
            write_atomic(path, f"{new_secret().value}\n".encode(), private=True)
    key = path.read_bytes().strip()
    if not _API_KEY.fullmatch(key):
        raise ConfigError(
            f"{path} does not hold an API key: 16 or more ASCII characters, without spaces.",
            hint="Delete the file, and dago serve makes a new key.",
        )
    return Secret(key.decode())


def _locked(folder: Path) -> FileLock:
    """Two servers that start together must end up with the same files."""
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    return FileLock(folder / "lock", mode=0o600)


def _trusted_files() -> list[Path]:
    chosen = os.environ.get("SSL_CERT_FILE")
    if chosen and Path(chosen).is_file():
        return [Path(chosen)]  # the bundle itself, in a shell that has exported it
    return [Path(ssl.get_default_verify_paths().openssl_cafile), Path(certifi.where())]


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""
