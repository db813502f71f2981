"""deepagents' standard tests of a sandbox."""

import asyncio

import pytest
from langchain_tests.integration_tests.sandboxes import SandboxIntegrationTests

from dago_cli.runtime.file_store import FilesInMemory
from dago_cli.runtime.sandbox.backend import SandboxFiles
from dago_cli.runtime.sandbox.shell import Shell
from tests.support.sandbox import needs_sandbox

pytestmark = [pytest.mark.slow, needs_sandbox]

_RELATIVE = "It expects relative paths from glob, and deepagents' base class gives absolute ones."
OUTDATED = {
    "test_glob": _RELATIVE,
    "test_glob_basic_pattern": _RELATIVE,
    "test_glob_hidden_files_explicitly": _RELATIVE,
    "test_glob_with_character_class": _RELATIVE,
    "test_glob_with_question_mark": _RELATIVE,
    "test_glob_with_directories": "It expects folders from glob, and the base class gives files.",
    "test_write_existing_file_fails": "The base class lets a write replace a file.",
}

# Each starts 25 commands to read a file by pages, which a third such test still does.
REPEATED = {
    "test_aread_large_text_payload_paginated_roundtrip",
    "test_write_read_download_large_text_with_escaped_content",
}


class TestSandbox(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls):
        shell = Shell(FilesInMemory(), {})
        yield SandboxFiles(lambda: shell)
        asyncio.run(shell.close())

    @pytest.fixture(autouse=True)
    def _set_aside(self, request):
        if request.node.name in REPEATED:
            pytest.skip("Another of the standard tests does the same.")
        if reason := OUTDATED.get(request.node.name):
            request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
