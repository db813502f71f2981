"""No changed byte of a manifest is accepted."""

import base64
import json
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from hypothesis import given
from hypothesis import strategies as st

from dago_cli.core.errors import DagoError
from dago_cli.selfupdate.manifest import open_manifest
from tests.support.releases import envelope

SAMPLES = Path(__file__).parents[1] / "formats" / "samples"
MANIFEST = json.loads((SAMPLES / "update-channel-1.json").read_bytes())
KEYS = [Ed25519PublicKey.from_public_bytes(bytes.fromhex((SAMPLES / "update-key.pub").read_text()))]
PAYLOAD, SIGNATURE = (base64.b64decode(MANIFEST[name]) for name in ("payload", "signature"))


def changed(content, index, mask):
    return content[:index] + bytes([content[index] ^ mask]) + content[index + 1 :]


def refusal(content):
    with pytest.raises(DagoError) as caught:
        open_manifest(content, KEYS)
    return caught.value.code


def test_the_untouched_manifest_is_accepted():
    assert str(open_manifest(envelope(PAYLOAD, SIGNATURE), KEYS).version) == "1.2.3"


@given(st.integers(0, len(PAYLOAD) - 1), st.integers(1, 255))
def test_a_changed_payload_byte(index, mask):
    assert refusal(envelope(changed(PAYLOAD, index, mask), SIGNATURE)) == "bad_signature"


@given(st.integers(0, 63), st.integers(1, 255))
def test_a_changed_signature_byte(index, mask):
    assert refusal(envelope(PAYLOAD, changed(SIGNATURE, index, mask))) == "bad_signature"


def test_a_flipped_bit_at_every_place_of_the_file():
    content = envelope(PAYLOAD, SIGNATURE)
    codes = {refusal(changed(content, index, 1)) for index in range(len(content))}
    assert codes == {"bad_signature", "invalid_manifest"}


def test_base64_with_spare_bits_set():
    text = MANIFEST["signature"]
    twin = text[:-3] + chr(ord(text[-3]) + 1) + "=="
    assert base64.b64decode(twin) == SIGNATURE
    assert refusal(json.dumps(MANIFEST | {"signature": twin}).encode()) == "invalid_manifest"
