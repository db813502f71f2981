"""Finding API keys and private keys in a file, while passing over placeholders."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from dago_cli.core.urls import hide_url_secrets
from dago_cli.core.vendors import VENDORS

# Each format at its full length, after the literal text that it starts with. Looking for that
# text first is much quicker than a pattern, and most projects then compile none.
_AWS_SECRET = rb"""["']?[ \t]*[:=][ \t]*["']?([A-Za-z0-9/+]{40})(?![A-Za-z0-9/+])"""
_FORMATS = (
    *(
        (vendor.key_noun, start.encode(), rest.encode())
        for vendor in VENDORS
        for start, rest in vendor.key_formats.items()
    ),
    ("an AWS key", b"secret_access_key", _AWS_SECRET),
    ("an AWS key", b"SECRET_ACCESS_KEY", _AWS_SECRET),
    ("an AWS key", b"SecretAccessKey", _AWS_SECRET),
    (
        "a private key",
        b"-----BEGIN ",
        # Headers, then a body that may be indented, quoted or escaped as in JSON.
        rb"[A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:\s+[A-Z][\w-]{1,20}: [^\n]{1,200}+){0,5}"
        rb"""([A-Za-z0-9+/=\s\\"',#>]{64,}+)-----END """,
    ),
)
# The last is how the made-up token in GitHub's documentation starts.
_PLACEHOLDER = rb"(?i)example|placeholder|redacted|your[_-]|x{6}|1234567890|abcdefg|^16C7e42F292c"


class Leak(NamedTuple):
    kind: str
    line: int


def find_leak(content: bytes) -> Leak | None:
    """The first real key in a file."""
    if content.startswith((b"\xff\xfe", b"\xfe\xff")):
        content = content.replace(b"\0", b"")  # UTF-16, as PowerShell writes it
    first = min(_keys(content), key=lambda found: found[1].start(), default=None)
    return Leak(first[0], content.count(b"\n", 0, first[1].start()) + 1) if first else None


def mask_keys(text: str) -> str:
    content = text.encode(errors="backslashreplace")
    for body in [match[1] for _, match in _keys(content)]:
        content = content.replace(body, b"***")
    return content.decode()


def shortened(text: str) -> str:
    """The user's text at a length fit to quote. Masking comes first, as a cut key would pass."""
    text = mask_keys(hide_url_secrets(text))
    return text if len(text) <= 120 else text[:117] + "..."


def _keys(content: bytes) -> Iterator[tuple[str, re.Match[bytes]]]:
    for kind, start, rest in _FORMATS:
        if start not in content:
            continue
        for match in re.finditer(re.escape(start) + rest, content):
            before = content[max(match.start() - 2, 0) : match.start()]
            inside_word = start[:1] != b"-" and before[-1:].isalnum() and before != b"\\n"
            if not inside_word and _looks_random(match[1]):
                yield kind, match


def _looks_random(body: bytes) -> bool:
    return (
        len(set(body)) >= 8
        and not re.search(_PLACEHOLDER, body)
        # A sentence between the two lines of a PEM block has no long run.
        and (b" " not in body or re.search(rb"[A-Za-z0-9+/]{40}", body) is not None)
    )
