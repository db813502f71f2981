"""Recognising vendors' credentials, which a file in git must not send to anyone else."""

from __future__ import annotations

from collections.abc import Mapping

from dago_cli.config.variables import Variables
from dago_cli.core.target import Target
from dago_cli.core.vendors import Vendor, issuer_of, keys_in, owner_of
from dago_cli.providers.table import vendor_of

Credentials = Mapping[str, Vendor]  # by value


def credentials_in(text: str, known: Credentials) -> list[Vendor]:
    """The vendors whose credentials the text holds, going by format and by value."""
    # A very short value would be found inside unrelated text.
    held = [value for value in known if value == text or (len(value) >= 8 and value in text)]
    return [*filter(None, map(issuer_of, keys_in(text))), *(known[value] for value in held)]


def known_credentials(target: Target, variables: Variables) -> Credentials:
    """The workspace's key, and the values of all variables that are named like a vendor's."""
    known = {
        value.strip(): vendor
        for layer in variables.layers()
        for name, value in {**layer.values, **layer.ignored}.items()
        if value.strip() and (vendor := owner_of(name))
    }
    if target.api_key:
        known[target.api_key.value] = issuer_of(target.api_key.value) or vendor_of(target)
    return known
