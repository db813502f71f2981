"""The first release knows nothing of schedules, and deploys beside this one without harm."""

import pytest

from tests.released.conftest import FIRST
from tests.support.projects import make_project, write_files
from tests.support.schedules import DIGEST, schedules


@pytest.mark.slow
@pytest.mark.parametrize("released_source", [FIRST], indirect=True, ids=["first"])
@pytest.mark.timeout(300)
def test_its_deploys_leave_schedules_and_their_record_alone(dago, released, served, tmp_path):
    served.apis = ("fleet",)
    place = ("--dir", make_project(tmp_path / "shop", schedules(DIGEST)))
    dago("deploy", *place).ok()
    released("plan", "--check", *place).ok()
    write_files(place[1], {"AGENTS.md": "Second.\n"})
    released("deploy", *place).ok()
    dago("plan", "--check", *place).ok()
    released("rollback", "--yes", *place).ok()
    write_files(place[1], {"AGENTS.md": "Be brief.\n", "schedules.toml": None})
    assert dago("deploy", "--json", *place).ok().json["plan"]["summary"] == "1 schedule to remove"
    assert dago("schedules", "list", "--json", *place).ok().json["schedules"] == []
