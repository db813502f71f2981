"""Whatever schema a server gives, each provider's client sends one that its API takes."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from dago_cli.ops.conversation import run_agent
from dago_cli.runtime.models.tool_schemas import fit_schema, for_google
from tests.support.model_server import call, delegate, steps
from tests.support.running import add_agent, by_role, tools_json

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


def taking(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def parts(schema):
    yield schema
    inner = [*schema.get("properties", {}).values(), schema.get("items")]
    for key in ("anyOf", "any_of", "oneOf", "allOf"):
        inner += schema.get(key, ())
    for part in inner:
        if isinstance(part, dict):
            yield from parts(part)


def assert_taken(schema):
    """The rules of OpenAI and Anthropic."""
    Draft202012Validator.check_schema(schema)
    assert schema["type"] == "object"
    assert not schema.keys() & {"anyOf", "oneOf", "allOf", "enum", "not"}
    assert all(re.fullmatch(r"[\w.-]{1,64}", name, re.ASCII) for name in schema["properties"])
    assert all("items" in part for part in parts(schema) if "array" in part.get("type", ()))


def assert_taken_by_google(schema):
    for part in parts(schema or {"type": "OBJECT"}):
        assert ("type" in part) != bool(part.get("anyOf") or part.get("any_of")), part
        assert ("items" in part) == (part.get("type") == "ARRAY"), part
        assert "enum" not in part or part["type"] == "STRING", part
        assert set(part.get("required", ())) <= set(part.get("properties", ())), part


NODE = {"$ref": "#/$defs/node"}
SCHEMAS = {
    "no_items": taking(a={"type": "array"}, b=taking(c={"type": ["array", "null"]})),
    "one_of": {"type": "object", "oneOf": [taking("a", a=TEXT), taking("b", b=NUMBER)]},
    "all_of": {"type": "object", "allOf": [taking("a", a=TEXT), taking(b=NUMBER)]},
    "either": taking(a=TEXT, b=TEXT) | {"anyOf": [{"required": ["a"]}, {"required": ["b"]}]},
    "cycle": {"type": "object", **NODE, "$defs": {"node": taking(a=TEXT, b=NODE)}},
    "dangling": taking(a=NODE, b={"$ref": "https://example.invalid/b.json"}),
    "enums": taking(a={"type": "integer", "enum": [1, 2]}, b={"enum": ["x", None]}),
    "unions": taking(a={"type": ["string", "number"]}, b={"oneOf": [TEXT, {"type": "array"}]}),
    "tuples": taking(
        a={"type": "array", "items": [TEXT, NUMBER]}, b={"type": "array", "items": True}
    ),
    "old_draft": taking("z", a=TEXT | {"required": True}, b=NUMBER | {"exclusiveMinimum": True}),
    "odd_names": taking(a=TEXT | {"pattern": "("}, b={"type": "any"}, **{"$filter": TEXT}),
    "nested": taking(a=taking("x", x=TEXT, y=TEXT), b={"type": "object"}),
}


@pytest.mark.parametrize(
    "api",
    [
        "chat",
        *(pytest.param(a, marks=pytest.mark.slow) for a in ("responses", "anthropic", "google")),
    ],
)
def test_every_granted_tool_is_offered_with_all_its_arguments(
    local, model, mcp, api, monkeypatch, capfd
):
    for name, schema in SCHEMAS.items():
        mcp.set_tool(name, schema=schema)
    files = {"tools.json": tools_json(mcp, *SCHEMAS)}
    worker = steps(call("odd_names", **{"$filter": "x"}), "Done.")
    model.script = by_role(steps(delegate("general-purpose"), "Done."), worker)
    run_agent(local, add_agent(local, files, model=model.use(api, monkeypatch)), "Go.")
    assert mcp.calls == [("odd_names", {"$filter": "x"})]
    for ask in model.asks[:2]:
        offered = ask.schemas
        for name in SCHEMAS:
            (assert_taken_by_google if api == "google" else assert_taken)(offered[name])
            assert offered[name]["properties"].keys() == {"a", "b"}, name
        assert offered["all_of"]["required"] == ["a"] and not offered["one_of"].get("required")
        nested = offered["nested"]["properties"]
        assert nested["a"]["required"] == ["x"] and nested["b"]["type"].lower() == "object"
        sent = json.dumps(ask.body)
        assert "$filter" in sent and "Give one of these sets of arguments: (a), (b)." in sent
    assert capfd.readouterr().err == ""


def test_a_plain_schema_stays_as_it_is():
    tags = {"type": "array", "items": {"enum": ["x"]}, "minItems": 1, "description": "Tags."}
    schema = taking("a", a=tags, b={"anyOf": [TEXT, {"type": "null"}], "default": None})
    assert fit_schema(schema) == (schema, "")


def test_definitions_that_all_refer_to_each_other_give_a_schema_of_bounded_size():
    links = {f"p{n}": {"$ref": f"#/$defs/{n}"} for n in range(30)}
    fitted, _ = fit_schema(
        taking(**links) | {"$defs": {str(n): taking(**links) for n in range(30)}}
    )
    assert fitted["properties"]["p29"]["properties"].keys() == links.keys()
    assert len(list(parts(fitted))) < 5000


_KINDS = st.sampled_from(["string", "integer", "array", "object", "null", "any"])
_JUNK = st.sampled_from([None, True, -1, 1.5, "(", [], ["a", "a", 1], {"$ref": 1}])
_WORDS = st.sampled_from(
    ["type", "enum", "const", "required", "minItems", "pattern", "items", "anyOf"]
)
_ANY_SCHEMA = st.recursive(
    st.dictionaries(_WORDS, _JUNK, max_size=2) | st.booleans(),
    lambda inner: st.fixed_dictionaries(
        {},
        optional={
            "type": _KINDS | st.lists(_KINDS, max_size=3),
            "properties": st.dictionaries(st.sampled_from(["a", "title", "$ref", "x y"]), inner),
            "required": st.just(["a"]),
            "items": inner | st.lists(inner, max_size=2),
            "$ref": st.sampled_from(["#", "#/properties/a", "#/nowhere"]),
            **dict.fromkeys(("anyOf", "oneOf", "allOf"), st.lists(inner, max_size=2)),
        },
    ),
    max_leaves=8,
)


@pytest.mark.slow
@settings(max_examples=60, derandomize=True, deadline=None)
@given(_ANY_SCHEMA)
def test_any_schema_is_fitted(inner):
    from langchain_core.utils.function_calling import convert_to_openai_tool
    from langchain_google_genai._function_utils import convert_to_genai_function_declarations

    def as_tool(schema):
        return convert_to_openai_tool({"title": "tool", **schema})

    for schema in (taking(a=inner), {"allOf": [inner]}):
        fitted, _ = fit_schema(schema)
        assert_taken(as_tool(fitted)["function"]["parameters"])
        (tool,) = convert_to_genai_function_declarations([as_tool(for_google(fitted))])
        sent = tool.model_dump(mode="json", exclude_none=True)["function_declarations"][0]
        assert_taken_by_google(sent.get("parameters"))


def test_google_is_told_in_words_what_its_schemas_cannot_hold():
    day = {"type": "string", "format": "date"}
    ids = {"type": "array", "items": {"type": ["integer", "string"]}}
    fitted = for_google({"type": "object", "properties": {"day": day, "ids": ids}})["properties"]
    assert '"format": "date"' in fitted["day"]["description"]
    assert fitted["ids"]["items"]["type"] == "string" and "integer" in fitted["ids"]["description"]
