"""What the import check in pyproject.toml cannot say about the package's shape."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="module")
def statements():
    """Each module's imports, at any depth: late and TYPE_CHECKING ones count."""
    return {
        ".".join(path.relative_to(ROOT).with_suffix("").parts): [
            node
            for node in ast.walk(ast.parse(path.read_bytes()))
            if isinstance(node, ast.ImportFrom)
        ]
        for path in (ROOT / "dago_cli").rglob("*.py")
    }


def test_no_modules_import_each_other_even_through_others(statements):
    imports = {
        module: {
            target
            for node in nodes
            for name in node.names
            for target in (node.module, f"{node.module}.{name.name}")
            if target in statements
        }
        for module, nodes in statements.items()
    }
    assert "dago_cli.deploy.plan" in imports["dago_cli.deploy.apply"]
    TopologicalSorter(imports).prepare()  # its CycleError names the modules


def test_the_server_opens_no_transaction_and_holds_no_sql():
    def uses(folder):
        pattern = r"database\.(read|write)\b|\.execute(many)?\(|\b(read_settled|Connection)\b"
        paths = (ROOT / "dago_cli" / folder).rglob("*.py")
        return [path.name for path in paths if re.search(pattern, path.read_text("utf-8"))]

    assert "threads.py" in uses("service")
    assert uses("server") == []
