"""The signing key."""

from __future__ import annotations

import os
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from dago_cli.core.errors import DagoError
from dago_cli.system.disk import write_atomic

KEY_VARIABLE = "DAGO_RELEASE_KEY"

_SOURCE = Path(__file__).resolve().parent.parent


def make_key_pair(path: Path) -> Path:
    """Write the private key to `path`. Returns where the public key went."""
    for folder in path.resolve().parents:
        if folder == _SOURCE or (folder / ".git").exists():
            raise DagoError(
                f"{path} is inside the repository {folder}, where it could be committed.",
                hint="Name a place outside it.",
            )
    public = path.with_name(f"{path.name}.pub")
    for taken in filter(os.path.lexists, (path, public)):
        raise DagoError(f"{taken} exists, and a key is never overwritten.")
    key = Ed25519PrivateKey.generate()
    # PEM, so that no client takes the private key for a line of its key file.
    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    write_atomic(path, pem, private=True)
    write_atomic(public, f"{key.public_key().public_bytes_raw().hex()}\n".encode())
    public.chmod(0o644)  # clients refuse it if a generous umask lets the group write
    return public


def load_private_key(path: Path | None) -> Ed25519PrivateKey:
    pem = path.read_bytes() if path else os.environ.get(KEY_VARIABLE, "").encode()
    if not path and not pem:
        raise DagoError("There is no key to sign with.", hint=f"Pass --key, or set {KEY_VARIABLE}.")
    try:
        key = serialization.load_pem_private_key(pem, password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise DagoError(f"{path or KEY_VARIABLE} is not an unencrypted Ed25519 private key in PEM.")
    return key
