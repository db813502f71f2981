"""requirements.txt becomes a read-only folder of wheels."""

import asyncio
import shutil
import tarfile

import pytest

from dago_cli.core.errors import DagoError
from dago_cli.runtime.file_store import FilesInMemory
from dago_cli.runtime.sandbox.packages import installed
from dago_cli.runtime.sandbox.shell import Shell
from tests.support.sandbox import needs_sandbox, wheel

pytestmark = [pytest.mark.slow, needs_sandbox, pytest.mark.usefixtures("scratch")]

SHOW = "python3 -c 'import plots, axes; print(plots.VERSION, axes.VERSION)'; touch /opt/packages/x"


def test_packages_are_installed_once_and_cannot_be_changed(index):
    wheel(index, "plots", "1.0", "axes"), wheel(index, "plots", "2.0"), wheel(index, "axes", "3.0")

    async def show():
        shell = Shell(FilesInMemory(), {}, await installed(["plots==1.0"]))
        done = await shell.command(SHOW)
        await shell.close()
        return done.output.decode()

    async def together():
        return await asyncio.gather(show(), show())

    said = asyncio.run(together())
    shutil.rmtree(index)
    for text in (*said, asyncio.run(show())):
        assert text.startswith("1.0 3.0\n") and "Read-only" in text
    # A folder that has lost a file is not trusted.
    (asyncio.run(installed(["plots==1.0"])) / "axes.py").unlink()
    with pytest.raises(DagoError, match=r"not installed.*plots==1\.0"):
        asyncio.run(show())


@pytest.mark.parametrize("asked", ["source", "outer"])
def test_no_build_code_runs(index, tmp_path, asked):
    (source := tmp_path / "source-1.0").mkdir()
    (source / "backend.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    system = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    (source / "pyproject.toml").write_text(system)
    with tarfile.open(index / "source-1.0.tar.gz", "w:gz") as archive:
        archive.add(source, source.name)
    wheel(index, "outer", "1.0", f"source @ {(index / 'source-1.0.tar.gz').as_uri()}")
    with pytest.raises(DagoError, match="needs a wheel"):
        asyncio.run(installed([asked]))
    assert not (tmp_path / "ran").exists()
