"""Real versions, built and signed by the release tools, installed outside the checkout."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from dago_cli.selfupdate import environment
from dago_cli.selfupdate.bundle import Bundle
from dago_cli.selfupdate.wheel import read_wheel
from tests.support.cli import Result
from tests.support.projects import write_files
from tests.support.releases import make_wheel
from tests.support.wheelhouse import (
    ROOT,
    WHEELHOUSE,
    copy_source,
    offline_env,
    pip_install,
    run_tool,
    script,
)

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]
posix_only = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals and limits")


def release(*args):
    return run_tool("release", *args, cwd=ROOT)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Gives the folder of a version's built files. 9.0 cannot start."""
    root = tmp_path_factory.mktemp("built")

    def build(version):
        if not (root / version).exists():
            source = copy_source(root / f"source-{version}", version=version)
            if version == "9.0":
                (source / "dago_cli" / "commands" / "root.py").write_text("import left_out\n")
            release("build", "--source", source, "--dist", root / version, "--tag", f"v{version}")
        return root / version

    return build


@pytest.fixture
def wheel(built):
    return lambda version: next(built(version).glob("*.whl"))


@pytest.fixture(autouse=True)
def _offline(monkeypatch, home):
    # The space is on purpose. pip reads "no" here as "do not compile", which saves minutes.
    settings = {"DAGO_DATA_DIR": str(home / "my data"), "PIP_NO_COMPILE": "no"}
    for name, value in (offline_env() | settings).items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def publish(built, host, home, dago):
    key = home / "signing-key"
    release("keygen", key)
    dago("config", "set", "update.manifest_base", host.base).ok()
    dago("config", "set", "update.public_key", f"{key}.pub").ok()

    def sign(version):
        places = ["--site", host.site, "--manifest-base", host.base]
        release("sign", *places, "--dist", built(version), "--key", key)
        release("verify", *places, "--public-key", f"{key}.pub")

    return sign


class Installed:
    def __init__(self, command):
        self.command = command

    def __call__(self, *args, **options):
        return finish(self.start(*args, **options))

    def start(self, *args, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([self.command, *args], **pipes, **options)

    @property
    def version(self):
        result = self("--version").ok()
        assert result.stderr == ""
        return result.stdout.removeprefix("dago ").strip()


def finish(process):
    stdout, stderr = process.communicate()
    return Result(process.returncode, stdout, stderr)


def environments(home):
    return sorted(path for path in home.glob("my data/updates/*/*") if path.is_dir())


def versions_kept(home):
    return [path.name.split("_")[0] for path in environments(home)]


def has(folder, package):
    return any(folder.rglob(f"{package}-*.dist-info"))


def test_pip_update_deploy_and_roll_back(wheel, publish, host, home, tmp_path):
    dago = Installed(pip_install(tmp_path / "venv", wheel("1.0")))
    publish("2.0")
    assert dago("update", "--json").ok().json["status"] == "available"
    assert dago("update", "--dry-run", "--json").ok().json["status"] == "verified"
    assert (dago.version, environments(home)) == ("1.0", [])

    assert dago("update", "--apply").ok().stdout == "Updated dago from 1.0 to 2.0.\n"
    assert dago.version == "2.0"
    assert not has(environments(home)[0], "deepagents")
    report = dago("doctor").stdout
    assert "2.0" in report and "1.0" in report
    assert dago("update", "--apply", "--json").ok().json["status"] == "up_to_date"
    dago("init", "helper").ok()
    dago("deploy", "--dir", "helper", "-w", "local").ok()

    publish("9.0")
    refusal = dago("update", "--apply", "--json").exits(1).json["error"]
    assert refusal["code"] == "cannot_start"
    assert "left_out" in refusal["message"]
    assert (dago.version, versions_kept(home)) == ("2.0", ["2.0"])

    (host.site / "stable.json").unlink()  # a lower version is signed only on an empty channel
    publish("3.0")
    dago("update", "--apply").ok()
    assert (dago.version, versions_kept(home)) == ("3.0", ["2.0", "3.0"])

    host.requests.clear()
    shutil.rmtree(next(environments(home)[1].rglob("site-packages/click")))
    dago("--version").exits(1)
    for version in ("2.0", "1.0"):
        assert dago("update", "--rollback", "--json").ok().json["version"] == version
        assert dago.version == version
    assert host.requests == []
    assert "helper" in dago("agents", "list", "-w", "local").ok().stdout


def test_pipx_and_a_later_install(wheel, publish, home, tmp_path):
    places = {"PIPX_HOME": str(tmp_path / "pipx"), "PIPX_BIN_DIR": str(tmp_path / "bin")}
    places["PIPX_DEFAULT_BACKEND"] = "pip"
    run_tool("pipx", "install", wheel("1.0"), env=places)
    dago = Installed(shutil.which("dago", path=tmp_path / "bin"))
    publish("2.0")
    dago("update", "--apply").ok()
    assert dago.version == "2.0"
    assert "pipx" in dago("doctor").stdout

    run_tool("pipx", "runpip", "dago-cli", "install", wheel("3.0"), env=places)
    assert dago.version == "3.0"


def test_uv_tool_and_the_local_extra(wheel, publish, home, tmp_path):
    places = {"UV_TOOL_DIR": str(tmp_path / "tools"), "UV_TOOL_BIN_DIR": str(tmp_path / "bin")}
    requirement = f"dago-cli[local] @ {wheel('1.0').as_uri()}"
    run_tool("uv", "tool", "install", "--python", sys.executable, requirement, env=places)
    dago = Installed(shutil.which("dago", path=tmp_path / "bin"))
    publish("2.0")
    # Only uv knows where the packages are, and the current folder's settings are not its own.
    Path("uv.toml").write_text("not TOML")
    with_uv = {"PATH": str(Path(sys.executable).parent), "PIP_FIND_LINKS": ""}
    dago("update", "--apply", env=os.environ | with_uv).ok()
    assert dago.version == "2.0"
    assert "uv tool" in dago("doctor").stdout
    assert dago("update", "--json").ok().json["status"] == "up_to_date"

    (updated,) = environments(home)
    subprocess.run([script(updated, "python"), "-c", "import deepagents, mcp, uvicorn"], check=True)
    assert not has(updated, "langgraph_cli")


def test_an_extra_added_after_an_update_is_caught_up(wheel, publish, home, tmp_path):
    dago = Installed(pip_install(tmp_path / "venv", wheel("1.0")))
    publish("2.0")
    dago("update", "--apply").ok()
    python = script(tmp_path / "venv", "python")
    run_tool("uv", "pip", "install", "-p", python, f"dago-cli[local] @ {wheel('1.0').as_uri()}")
    assert "dago 2.0 with `local` is available" in dago("update").ok().stdout
    dago("update", "--apply").ok()
    assert sorted(has(folder, "deepagents") for folder in environments(home)) == [False, True]


@posix_only
def test_sigkill_a_full_disk_and_two_at_once(wheel, publish, home, tmp_path):
    import resource

    dago = Installed(pip_install(tmp_path / "venv", wheel("1.0")))
    publish("2.0")

    # The new version's trial start hangs, so no update can end before it is killed.
    hang = "import sys, time\nif '--version' in sys.orig_argv: time.sleep(600)\n"
    hold = write_files(tmp_path / "hold", {"sitecustomize.py": hang})
    held = os.environ | {"PYTHONPATH": str(hold)}

    # One sign for each stage: the environment, its installer, dependencies, dago itself.
    for sign in ("pyvenv.cfg", "lib/*/*/pip", "lib/*/*/click", "bin/dago"):
        old = environments(home)
        process = dago.start("update", "--apply", env=held, start_new_session=True)
        while not any(any(new.glob(sign)) for new in environments(home) if new not in old):
            assert process.poll() is None, finish(process).output
            time.sleep(0.005)
        os.killpg(process.pid, signal.SIGKILL)
        finish(process).exits(-signal.SIGKILL)
        assert dago.version == "1.0"

    # A limit on file size fails writes as a full disk does, and needs no mount.
    for size in (0, 100_000, 3_000_000):
        limit = (resource.RLIMIT_FSIZE, (size, size))
        full = dago("update", "--apply", preexec_fn=lambda limit=limit: resource.setrlimit(*limit))
        assert "File too large" in full.exits(1).stderr
        assert (dago.version, environments(home)) == ("1.0", [])

    both = [dago.start("update", "--apply", "--json") for _ in range(2)]
    winner, loser = sorted(map(finish, both), key=lambda result: result.exit_code)
    assert winner.ok().json["status"] == "updated"
    assert loser.json["error"]["code"] == "update_in_progress"
    assert (dago.version, versions_kept(home)) == ("2.0", ["2.0"])


def test_only_complete_and_signed_dependencies_install(wheel, publisher, home, tmp_path):
    dago = Installed(pip_install(tmp_path / "venv", wheel("1.0")))
    click = next(WHEELHOUSE.glob("click-*.whl")).name.split("-")[1]
    needy = make_wheel("2.0", metadata="Requires-Dist: click\n")
    for requirements, code, words in [
        (f"click=={click} --hash=sha256:{'0' * 64}", "install_failed", "HASHES"),
        ("", "incomplete_release", "click"),
    ]:
        publisher.publish(publisher.payload("2.0", wheel=needy, requirements=requirements.encode()))
        error = dago("update", "--apply", "--json", *publisher.flags).exits(1).json["error"]
        assert (error["code"], words in error["message"]) == (code, True), error
        assert (dago.version, environments(home)) == ("1.0", [])


@pytest.mark.parametrize("installer", ["pip", "uv", None])
def test_a_python_without_ensurepip(installer, monkeypatch, tmp_path):
    monkeypatch.setattr(environment, "find_spec", lambda name: None)
    monkeypatch.setattr(environment, "_has_pip", lambda python: installer == "pip")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent) if installer == "uv" else "")
    bundle = Bundle(read_wheel(make_wheel("2.0")), ())
    if installer is None:
        with pytest.raises(environment.DagoError, match="neither ensurepip nor pip"):
            environment.build_environment(tmp_path / "new", bundle, [])
    else:
        environment.build_environment(tmp_path / "new", bundle, [])
        environment.check_start(tmp_path / "new", bundle.wheel.version)
        assert next(tmp_path.rglob("INSTALLER")).read_text().strip() == installer


def test_pip_takes_over_when_uv_fails(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent))
    monkeypatch.setenv("UV_LINK_MODE", "not a mode")
    bundle = Bundle(read_wheel(make_wheel("2.0")), ())
    environment.build_environment(tmp_path / "new", bundle, [], prefer_uv=True)
    assert next(tmp_path.rglob("dago_cli-*/INSTALLER")).read_text().strip() == "pip"
