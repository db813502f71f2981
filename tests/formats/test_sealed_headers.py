from pathlib import Path

from dago_cli.core.secret import Secret
from dago_cli.service.store.sealing import Sealer

SAMPLE = Path(__file__).parent / "samples" / "sealed-headers-v1.json"


def test_version_1_opens_with_its_key_only():
    stored, key = SAMPLE.read_text(encoding="utf-8"), Secret("the secret key of this frozen sample")
    assert Sealer([key]).open(stored) == [{"key": "Authorization", "value": "Bearer sample"}]
    assert Sealer([Secret(key.value.upper())]).open(stored) is None
