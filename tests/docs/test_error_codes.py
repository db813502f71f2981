"""docs/errors.md has the error codes of the source, each once."""

import ast
import re

from dago_cli.core import limits
from tests.docs.test_pages import ROOT

PACKAGE = ROOT / "dago_cli"


def codes_in_the_source():
    """Each text that is passed as, or assigned to, something named `code`."""
    sources = [path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py")]
    constants = dict(re.findall(r'^ *([A-Z_]+) = "([a-z_]+)"', "\n".join(sources), re.MULTILINE))
    wanted = re.compile(r"\bcode( =|=|:|,)|error_code|\b(conflict|wrong_field)\(")
    modules = [list(ast.walk(ast.parse(text))) for text in sources if wanted.search(text)]
    public = {
        name: place
        for nodes in modules
        for name, place in takers(nodes).items()
        if not name.startswith("_")
    }
    found = set(limits.NAMES)
    for nodes in modules:
        places = public | takers(nodes)
        for node in nodes:
            for value in given_as_code(node, places):
                found.update(texts(value, constants))
    script = (PACKAGE / "action/start.sh").read_text(encoding="utf-8")
    return found | set(re.findall(r"give_up (\w+)", script))


def takers(nodes):
    """The functions with a positional parameter `code`, and its place."""
    functions = [node for node in nodes if isinstance(node, ast.FunctionDef)]
    parameters = {node.name: [arg.arg for arg in node.args.args] for node in functions}
    return {name: names.index("code") for name, names in parameters.items() if "code" in names}


def given_as_code(node, places):
    match node:
        case ast.keyword(arg="code" | "error_code"):
            yield node.value
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) if name in places:
            yield from node.args[places[name] : places[name] + 1]
        case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)):
            pairs = zip(targets, values, strict=False)
            yield from (value for target, value in pairs if is_code(target))
        case ast.Assign() if any(map(is_code, node.targets)):
            yield node.value
        case ast.arguments():
            pairs = [
                *zip(reversed(node.args), reversed(node.defaults), strict=False),
                *zip(node.kwonlyargs, node.kw_defaults, strict=True),
            ]
            yield from (default for arg, default in pairs if arg.arg == "code")


def is_code(target):
    return isinstance(target, ast.Name) and target.id == "code"


def texts(value, constants):
    match value:
        case ast.Constant(value=str(text)):
            yield text
        case ast.Name(id=name) | ast.Attribute(attr=name) if name in constants:
            yield constants[name]
        case ast.IfExp():
            yield from texts(value.body, constants)
            yield from texts(value.orelse, constants)
        case ast.BoolOp():
            for each in value.values:
                yield from texts(each, constants)


def test_the_page_lists_each_code_of_the_source_once():
    page = (ROOT / "docs/errors.md").read_text(encoding="utf-8")
    first_cells = re.findall(r"^\| (`.*?) \|", page, re.MULTILINE)
    listed = re.findall(r"`(\w+)`", " ".join(first_cells))
    codes = codes_in_the_source()
    assert sorted(codes - set(listed)) == [], "Add these to docs/errors.md."
    assert sorted(set(listed) - codes) == [], "Remove these from docs/errors.md."
    assert len(listed) == len(codes), "A code is in two rows."
