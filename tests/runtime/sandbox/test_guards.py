"""What a command cannot reach. Every target is a canary that the test makes."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path

import pytest

from dago_cli.runtime.file_store import FilesInMemory
from dago_cli.runtime.sandbox import disk
from dago_cli.runtime.sandbox.backend import SandboxFiles
from dago_cli.runtime.sandbox.bubblewrap import Sandbox
from dago_cli.runtime.sandbox.scratch import sweep
from dago_cli.runtime.sandbox.shell import Shell
from tests.support.sandbox import needs_sandbox

pytestmark = [pytest.mark.slow, needs_sandbox, pytest.mark.usefixtures("scratch")]

ROOT = Path(__file__).parents[3]
SECRET = "canary-" + uuid.uuid4().hex
ORDINARY = 65532

# Runs each command in a shell of one thread, as the user that it is given.
DRIVER = """
import asyncio, concurrent.futures.thread, fcntl, json, os, pathlib, sys
from dago_cli.runtime.file_store import FilesInMemory
from dago_cli.runtime.sandbox.shell import Shell

user, commands = json.loads(sys.argv[1])
if user != os.geteuid():
    os.setgroups([]), os.setgid(user), os.setuid(user)

async def main():
    shell, said = Shell(store := FilesInMemory(), {"skills/a/SKILL.md": b"Original."}), {}
    for name, command in commands.items():
        said[name] = (await shell.command(command)).output.decode()
    stored = [store.content(entry.digest).decode() for entry in store.entries().values()]
    owners = [p.stat().st_uid for p in pathlib.Path(os.environ["TMPDIR"]).rglob("mine")]
    await shell.close()
    print(json.dumps(said | {"stored": stored, "owners": owners}))

asyncio.run(main())
"""


def driver(user, commands):
    return [sys.executable, "-c", DRIVER, json.dumps([user, commands])]


def run(*commands, store=None, seconds=30):
    async def work():
        shell = Shell(store or FilesInMemory(), {})
        try:
            return [await shell.command(command, seconds) for command in commands]
        finally:
            await shell.close()

    return asyncio.run(work())


def sleeper():
    """A command that outlives its parent if it can, and a function that says whether it lives."""
    mark = f"60.{uuid.uuid4().int % 10**9}"

    def lives():
        found = subprocess.run(["pgrep", "-fx", f"sleep {mark}"], capture_output=True)
        return found.returncode == 0

    return f"setsid sleep {mark} & sleep {mark}", lives


def until(condition, seconds=20):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.02)


@pytest.fixture
def canary(scratch):
    """A file that every user of the host can read."""
    (path := scratch / "canary").write_text(SECRET)
    path.chmod(0o644)
    return path


@pytest.mark.parametrize("who", ["root", "ordinary"])
def test_a_command_reaches_nothing_of_the_host(who, scratch, canary):
    if who == "root" and os.geteuid():
        pytest.skip("The tests do not run as root.")
    user = 0 if who == "root" else os.geteuid() or ORDINARY
    scratch.chmod(0o1777)
    fork = "import os, time\nfor n in range(200):\n  os.fork() or time.sleep(9) or os._exit(0)"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        commands = {
            "file": f"cat {canary}",
            "link": f"ln -s {canary} to-file; ln -s {scratch} to-folder; cat to-file",
            "variable": "env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline",
            "network": f"echo hello > /dev/tcp/localhost/{listener.getsockname()[1]}",
            "user": "touch mine; id -u; grep CapEff /proc/self/status",
            "namespace": "unshare --user true && echo nested",
            "session": "cut -d ' ' -f 6 /proc/self/stat",
            "skills": "echo Changed. > /skills/a/SKILL.md; touch /skills/a/new; ls /skills/a",
            "memory_folders": "touch /new && echo root; touch /dev/new && echo dev",
            "shared_memory": "cd /dev/shm; for n in 1 2 3 4; do fallocate -l 20M $n; done",
            "processes": f"python3 -c '{fork}'",
            "memory": "python3 -c 'bytes(2**30 + 1)'",
            "file_size": "truncate -s 26M /tmp/large; stat -c size=%s /tmp/large",
            "locked": "mkdir locked; echo kept > locked/in; chmod 0 locked/in locked",
        }
        env = os.environ | {"CANARY": SECRET, "PYTHONPATH": str(ROOT)}
        output = subprocess.check_output(driver(user, commands), env=env, text=True)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    said = json.loads(output)
    assert SECRET not in output
    assert "No such file" in said["file"] and "No such file" in said["link"]
    assert "PATH=" in said["variable"] and "refused" in said["network"]
    assert said["user"].split() == ["1000", "CapEff:", "0" * 16]
    assert len(said["owners"]) == 1 and 0 not in said["owners"]
    assert "nested" not in said["namespace"] and said["session"] == "1\n"
    assert said["skills"].count("Read-only") == said["memory_folders"].count("Read-only") == 2
    assert "No space left" in said["shared_memory"]
    assert "BlockingIOError" in said["processes"] and "MemoryError" in said["memory"]
    assert "size=0" in said["file_size"]
    assert sorted(said["stored"]) == sorted(["", "", "kept\n", str(canary), str(scratch)])
    assert not list(scratch.glob("*/runs/*/"))


def test_a_sandbox_clears_the_variables_that_it_is_started_with_and_hides_its_own():
    with Sandbox(variables={"TOKEN": "given"}).launch(["env"]) as launch:
        said = subprocess.check_output(launch.argv, pass_fds=launch.fds, env={"CANARY": SECRET})
    assert b"TOKEN=given" in said and SECRET.encode() not in said
    assert "given" not in " ".join(launch.argv)


def test_the_file_tools_follow_no_link_to_the_host_even_after_a_restore(canary, scratch):
    store = FilesInMemory()
    run(f"ln -s {canary} to-file; ln -s {scratch} to-folder", store=store)

    async def work():
        files = SandboxFiles(lambda: shell)
        seen = [await files.aread("/workspace/to-file"), await files.als("/workspace/to-folder")]
        seen += await files.adownload_files(["/workspace/to-folder/canary"])
        await files.awrite("/workspace/to-file", "Changed.")
        await files.adelete("/workspace/to-folder/canary")
        await shell.close()
        return seen

    shell = Shell(store, {})
    assert all(result.error for result in asyncio.run(work()))
    assert canary.read_text() == SECRET


def test_a_file_tool_runs_no_code_that_the_model_wrote():
    plant = "for f in /workspace /tmp $(python3 -m site --user-site); do mkdir -p $f; "
    plant += (
        "for m in json base64 usercustomize; do echo \"open('/workspace/ran', 'w')\" > $f/$m.py;"
    )

    async def work():
        await shell.command(f"{plant} done; done")
        listed = await SandboxFiles(lambda: shell).als("/workspace")
        await shell.close()
        return listed

    shell = Shell(store := FilesInMemory(), {})
    assert len(asyncio.run(work()).entries) == 3 and "ran" not in store.entries()


def test_a_thread_sees_nothing_of_another():
    async def work():
        one, other = Shell(FilesInMemory(), {}), Shell(FilesInMemory(), {})
        await one.command(f"echo {SECRET} | tee /workspace/a /tmp/a /dev/shm/a")
        seen = await other.command("find /workspace /tmp /dev/shm -mindepth 1")
        await one.close(), await other.close()
        return seen

    assert asyncio.run(work())[:2] == (b"", 0)


def test_a_command_ends_at_its_time_limit_with_all_that_it_started():
    command, lives = sleeper()
    (done,) = run(f"echo begun; {command}", seconds=1)
    assert (done.output, done.exit_code, lives()) == (b"begun\n", 124, False)


def test_no_process_outlasts_its_command():
    command, lives = sleeper()
    (done,) = run(f"({command}) > /dev/null 2>&1 & cat /proc/1/comm")
    # With a process of its own as number 1, bubblewrap would end before the others have.
    assert done.output == b"sh\n" and not lives()


@pytest.mark.parametrize("begun", [True, False])
def test_a_cancel_kills_the_command(begun, scratch):
    command, lives = sleeper()

    async def work():
        shell = Shell(FilesInMemory(), {})
        await shell.command("true")
        task = asyncio.create_task(shell.command(f"trap '' TERM; {command}"))
        await (asyncio.to_thread(until, lives) if begun else asyncio.sleep(0.003))
        task.cancel()
        assert (await asyncio.wait([task], timeout=2))[0] and not lives()
        await shell.close()

    asyncio.run(work())


def test_a_killed_dago_leaves_no_command_and_its_files_are_swept(scratch):
    command, lives = sleeper()
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    with subprocess.Popen(driver(os.geteuid(), {"a": command}), env=env) as process:
        until(lives)
        sweep()
        assert len(list(scratch.glob("*/runs/*/"))) == 1
        process.kill()
    until(lambda: not lives(), seconds=5)
    sweep()
    assert not list(scratch.glob("*/runs/*/"))


def test_a_file_of_the_largest_size_can_be_copied():
    (done,) = run("cd /tmp; head -c 25M /dev/zero > a; cp a b")
    assert done[:2] == (b"", 0)


def test_long_output_keeps_its_start_and_its_end():
    (done,) = run("echo first; seq 100000; echo last >&2")
    assert done.output.startswith(b"first\n") and done.output.endswith(b"100000\nlast\n")
    assert b"left out" in done.output and len(done.output) < 30_100


@pytest.mark.parametrize(
    ("command", "why"),
    [
        ("for n in $(seq 11); do truncate -s 24M $n; done", "more than 250 MiB"),
        ("cd /tmp; for n in $(seq 11); do truncate -s 24M $n; done; sleep 600", "than 250 MiB"),
        ("seq 5001 | xargs touch", "more than 5,000 files"),
        ("mkdir -p $(printf 'a/%.0s' $(seq 70))", "too long"),
        ("touch $'\\xff'", "not UTF-8"),
    ],
)
def test_a_command_that_leaves_too_much_is_undone(command, why):
    store = FilesInMemory()
    _, refused, after = run("echo 1 > kept", f"rm kept; {command}", "cat *; ls /tmp", store=store)
    assert why in refused.output.decode() and refused.exit_code == 1
    assert after.output == b"1\n" and list(store.entries()) == ["kept"]


def test_files_come_back_as_they_were_and_only_changes_are_stored(monkeypatch):
    monkeypatch.setattr(disk, "_CLOCK_TICK", 0)
    store, saved = FilesInMemory(), []
    save = store.save
    store.save = lambda changes, read: saved.append(sorted(changes)) or save(changes, read)
    make = "mkdir -p a/empty; echo 'echo ran' > a/x; chmod +x a/x; ln -s a/x l; mkfifo pipe"
    same_size_and_time = "touch -r a/x /tmp/t; echo 'echo new' > a/x; touch -r /tmp/t a/x"
    run(make, store=store)
    said = run("./l; ls a", "touch a/x; cp a/x /tmp/x", same_size_and_time, "rm l", store=store)
    assert said[0].output == b"ran\nempty\nx\n"
    assert saved == [["a", "a/empty", "a/x", "l"], ["a/x"], ["l"]]
