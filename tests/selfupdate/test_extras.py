"""Extras carry over through one requirements file."""

from dago_cli.selfupdate.extras import installed_extras, missing_packages
from dago_cli.selfupdate.requirements import parse_pins, render_pins, select_pins

HASH = "--hash=sha256:" + "0" * 64
DAGO = """Provides-Extra: local
Provides-Extra: dev
Requires-Dist: click
Requires-Dist: harness[mcp]; extra == 'local'
Requires-Dist: nowhere; sys_platform == 'none' and extra == 'local'
Requires-Dist: harness[mcp]; extra == 'dev'
Requires-Dist: studio; extra == 'dev'
"""


def add(site, name, metadata=""):
    info = site / f"{name}-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n{metadata}")


def test_an_extra_counts_once_its_packages_are_there(tmp_path):
    add(tmp_path, "dago_cli", DAGO)
    add(tmp_path, "click")
    assert installed_extras(tmp_path) == set()
    add(tmp_path, "harness")
    assert installed_extras(tmp_path) == {"local"}
    add(tmp_path, "studio")
    assert installed_extras(tmp_path) == {"local", "dev"}


def test_what_is_missing_is_found_at_any_depth(tmp_path):
    add(tmp_path, "dago_cli", DAGO)
    add(tmp_path, "click")
    add(tmp_path, "harness", "Requires-Dist: MCP_sdk; extra == 'mcp'\nRequires-Dist: dago-cli\n")
    assert missing_packages(tmp_path, []) == []
    assert missing_packages(tmp_path, ["local"]) == ["mcp-sdk"]


def test_markers_choose_the_pins():
    pins = parse_pins(
        f"# made by a tool\r\nClick==8.2 \\\r\n    {HASH}\r\n    # via dago\r\n"
        f"harness==1 ; extra == 'local' or extra == 'dev' {HASH}\n"
        f"studio==2 ; extra == 'dev' {HASH}\n"
        f"nowhere==3 ; sys_platform == 'none' {HASH}\n".encode()
    )
    assert [pin.name for pin in select_pins(pins, [])] == ["click"]
    assert render_pins(select_pins(pins, ["local"])) == (
        f"click==8.2 \\\n    {HASH}\nharness==1 \\\n    {HASH}\n"
    )


def test_the_settings_that_pip_compile_copies_reach_no_installer():
    pins = parse_pins(
        "--index-url https://localhost/simple\n--extra-index-url=https://localhost/more\n"
        "--trusted-host localhost\n--find-links /wheels\n--no-index\n--only-binary :all:\n\n"
        f"click==8.2 \\\n    {HASH}\n".encode()
    )
    assert render_pins(pins) == f"click==8.2 \\\n    {HASH}\n"
