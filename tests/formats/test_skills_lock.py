from pathlib import Path

import pytest

from dago_cli.core.errors import DagoError
from dago_cli.skills.lock import dump_skills_lock, read_skills_lock, skill_digest
from dago_cli.skills.source import Source

SAMPLE = (Path(__file__).parent / "samples" / "skills-v1.lock").read_bytes()
FILES = {"skills/mail/SKILL.md": b"Caf\xc3\xa9\r\n", "skills/mail/logo.png": b"\0\r\n"}


def test_version_1_opens_and_is_written_the_same(tmp_path):
    (tmp_path / "skills.lock").write_bytes(SAMPLE)
    skills = read_skills_lock(tmp_path)
    assert skills["mail"].source == Source("https://git.example/team/kit.git", "v2")
    assert (skills["mail"].path, skills["mail"].digest) == ("office/mail", skill_digest(FILES))
    assert skills["notes"].source == Source("git@git.example:team/notes.git")
    assert dump_skills_lock(skills) == SAMPLE


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b'"version": 1', b'"version": 2', "has version 2"),
        (b'  "skills"', b'<<<<<<< ours\n  "skills"', "damaged"),
        (b'"office/mail"', b"7", "wrong type"),
        (b'"mail":', b'"../mail":', "folder's name"),
        (b"https://", b"ext::", "git may fetch"),
        (b'"v2"', b'"--all"', "git may fetch"),
    ],
)
def test_a_newer_or_damaged_lock_is_an_error(tmp_path, old, new, cause):
    (tmp_path / "skills.lock").write_bytes(SAMPLE.replace(old, new))
    with pytest.raises(DagoError, match=cause):
        read_skills_lock(tmp_path)
