"""`dago doctor --probe` on Claude."""

import dataclasses
from pathlib import Path

from tests.support import faults

PROBE = ("doctor", "--probe", "--yes", "--json")


def results(done):
    return {row["id"]: row["result"] for row in done.json["assumptions"]}


def test_every_assumption_holds_is_documented_and_leaves_nothing(dago, service):
    found = results(dago(*PROBE).ok())
    assert set(found.values()) == {"held"}
    assert not service.agents and not service.state.skills
    page = (Path(__file__).parents[3] / "docs/claude.md").read_text(encoding="utf-8")
    assert [name for name in found if f"| `{name}` |" not in page] == []


def test_a_service_that_ignores_the_guard_is_found_out(dago, service):
    def unguarded(request, forward):
        body = {key: value for key, value in request.body.items() if key != "version"}
        return forward(dataclasses.replace(request, body=body))

    faults.at(service, lambda r: "version" in (r.body or ()), unguarded, times=9)
    service.state.refuses_downloads = True
    failed = {name for name, result in results(dago(*PROBE).exits(1)).items() if result != "held"}
    assert failed == {"guarded", "skill-download"}
