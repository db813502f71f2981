"""deepagents' standard tests of a sandbox."""

import asyncio

import pytest
from langchain_tests.integration_tests.sandboxes import SandboxIntegrationTests

from dago_cli.runtime.file_store import FilesInMemory
from dago_cli.runtime.sandbox.backend import SandboxFiles
from dago_cli.runtime.sandbox.shell import Shell
from tests.support.sandbox import needs_sandbox

pytestmark = [pytest.mark.slow, needs_sandbox]


class TestSandbox(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    def sandbox(self):
        shell = Shell(FilesInMemory(), {})
        yield SandboxFiles(lambda: shell)
        asyncio.run(shell.close())
