"""The committed pins. When these fail, run `python -m release lock`."""

import tomllib
from importlib.metadata import distribution
from importlib.util import find_spec

import pytest
from packaging.markers import Marker

from dago_cli.core.errors import DagoError
from dago_cli.selfupdate.extras import missing_packages
from dago_cli.selfupdate.requirements import PinnedPackage, parse_pins, select_pins
from release.dependencies import RUNTIME, TESTED, TOOLS, merge, release_requirements
from tests.support.wheelhouse import ROOT


@pytest.mark.parametrize("name", [RUNTIME, TOOLS])
def test_a_release_ships_the_tested_versions(name):
    tested = set((ROOT / TESTED).read_text().split())
    shipped = {f"{pin.name}=={pin.version}" for pin in parse_pins((ROOT / name).read_bytes())}
    assert shipped - tested == set(), "run `python -m release lock`"
    assert "://" not in (ROOT / name).read_text()


@pytest.mark.parametrize(
    "extras", [[], ["local"], ["postgres"], pytest.param(["dev"], marks=pytest.mark.slow)]
)
def test_the_pins_are_all_that_an_install_needs(extras, tmp_path):
    if extras == ["dev"] and find_spec("langgraph_api") is None:
        pytest.skip("the dev extra does not install on this Python")
    pins = select_pins(parse_pins(release_requirements(ROOT)), extras)
    texts = {pin.name: distribution(pin.name).read_text("METADATA") for pin in pins}
    for name, text in (texts | {"dago-cli": own_metadata()}).items():
        info = tmp_path / f"{name.replace('-', '_')}-0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(text, "utf-8")
    assert missing_packages(tmp_path, extras) == [], "run `python -m release lock`"
    assert ("deepagents" in {pin.name for pin in pins}) == bool(extras)


def own_metadata():
    """From pyproject.toml, since what an editable install recorded may be older."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"].items()
    needs = [f"{need} ; extra == '{extra}'" for extra, group in extras for need in group]
    return "".join(f"Requires-Dist: {need}\n" for need in [*project["dependencies"], *needs])


def test_a_dependency_without_a_pin_stops_the_build(tmp_path):
    (tmp_path / "release").mkdir()
    (tmp_path / RUNTIME).write_bytes((ROOT / RUNTIME).read_bytes())
    (tmp_path / "pyproject.toml").write_text('[project]\nname = "x"\ndependencies = ["click>99"]')
    with pytest.raises(DagoError, match="needs click>99"):
        release_requirements(tmp_path)


def test_extras_become_markers():
    def pin(name, marker=None):
        return PinnedPackage(name, "1", marker and Marker(marker), ())

    windows = "os_name == 'nt'"
    merged = merge(
        {
            "": [pin("always"), pin("partly", windows)],
            "local": [pin("always"), pin("partly"), pin("rare", f"{windows} or os_name == 'x'")],
        }
    )
    assert merged == [
        pin("always"),
        pin("partly", f"{windows} or extra == 'local'"),
        pin("rare", f"({windows} or os_name == 'x') and extra == 'local'"),
    ]
