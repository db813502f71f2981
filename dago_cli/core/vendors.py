"""Each vendor's hosts, variables and keys. Every guard on secrets reads this table."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

from dago_cli.core.urls import BUILTIN_SERVER

_CREDENTIAL = r"KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL|DATABASE_URL|(^|_)PAT($|_)"
_COMMON_PREFIX = "sk-"  # OpenAI's oldest, which many other services have copied


class Vendor(NamedTuple):
    """Someone who issues keys. `name` is its value for `provider`, or the prefix of its models."""

    name: str
    title: str
    hosted: str = ""  # the endpoint that is used when none is set
    key_variables: tuple[str, ...] = ()  # the usual one first
    endpoint_variables: tuple[str, ...] = ()
    # How each kind of key starts, and a pattern for the rest whose group is the random part.
    key_formats: Mapping[str, str] = {}
    variable_words: tuple[str, ...] = ()  # with one in its name, any credential is this vendor's
    domains: tuple[str, ...] = ()  # those of its other endpoints, such as the regional ones
    mcp_origins: tuple[str, ...] = ()  # besides `hosted`, where a .mcp.json may send its keys
    # The rest is for the services that dago deploys to.
    workspace_id_variable: str = ""
    starter_model: str | None = None  # for `init`, if it cannot run the template's
    lists_tools: bool = True  # if not, dago asks an MCP server itself, with the `local` extra
    has_read_keys: bool = False

    @property
    def key_prefixes(self) -> tuple[str, ...]:
        return tuple(self.key_formats)

    @property
    def variable_prefixes(self) -> tuple[str, ...]:
        return tuple(name.removesuffix("API_KEY") for name in self.key_variables)

    @property
    def key_noun(self) -> str:
        """Its key as a message names it, such as `an OpenAI key`."""
        issuer = "Anthropic" if self is ANTHROPIC else self.title
        article = "an" if issuer[0] in "AOx" else "a"
        return f"{article} {issuer} {'token' if self is _GITHUB else 'key'}"

    def hosts(self, url: str) -> bool:
        """Whether the vendor itself runs this endpoint."""
        host = (urlsplit(url).hostname or "").rstrip(".")
        return host == urlsplit(self.hosted).hostname or f".{host}".endswith(
            tuple(f".{domain}" for domain in self.domains)
        )


def _model_vendor(name: str, title: str, host: str, formats: Mapping[str, str] = {}) -> Vendor:
    """A vendor of models whose variables are named in the usual way."""
    stem = name.upper()
    endpoints = (f"{stem}_API_BASE", f"{stem}_BASE_URL")
    return Vendor(name, title, f"https://{host}", (f"{stem}_API_KEY",), endpoints, formats)


DAGO = Vendor(
    "dago",
    "dago",
    key_variables=("DAGO_API_KEY",),
    endpoint_variables=("DAGO_ENDPOINT",),
    key_formats={"dago_": r"([0-9a-f]{48})\b"},
    variable_words=("DAGO",),
    workspace_id_variable="DAGO_WORKSPACE_ID",
    has_read_keys=True,
)
LANGSMITH = Vendor(
    "langsmith",
    "LangSmith",
    "https://api.smith.langchain.com",
    ("LANGSMITH_API_KEY", "LANGCHAIN_API_KEY"),
    ("LANGSMITH_ENDPOINT", "LANGCHAIN_ENDPOINT"),
    {"lsv2_": r"(?:pt|sk)_([0-9a-f]{32}_[0-9a-f]{10})", "ls__": r"([0-9a-f]{32})\b"},
    variable_words=("LANGSMITH", "LANGCHAIN", "LANGGRAPH"),
    domains=("langchain.com",),
    mcp_origins=(BUILTIN_SERVER,),
    workspace_id_variable="LANGSMITH_WORKSPACE_ID",
    has_read_keys=True,
)
ANTHROPIC = Vendor(
    "claude",
    "Claude",
    "https://api.anthropic.com",
    ("ANTHROPIC_API_KEY",),
    ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL"),
    {"sk-ant-": r"[a-z]{3,5}\d\d-([\w-]{80,})"},
    variable_words=("ANTHROPIC", "CLAUDE_CODE"),
    workspace_id_variable="ANTHROPIC_WORKSPACE_ID",
    starter_model="anthropic:claude-sonnet-4-6",
    lists_tools=False,
)
OPENAI = Vendor(
    "openai",
    "OpenAI",
    "https://api.openai.com",
    ("OPENAI_API_KEY",),
    ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    {f"sk-{kind}-": r"([\w-]{48,})" for kind in ("proj", "svcacct", "admin", "None")}
    | {_COMMON_PREFIX: r"([A-Za-z0-9]{48})\b"},
    variable_words=("OPENAI",),
)
_GOOGLE = Vendor(
    "google_genai",
    "Google",
    "https://generativelanguage.googleapis.com",
    ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
    ("GOOGLE_GEMINI_BASE_URL",),
    {"AIza": r"([\w-]{35})(?![\w-])"},
    variable_words=("GEMINI",),
)
_MISTRAL = Vendor(
    "mistralai", "Mistral", "https://api.mistral.ai", ("MISTRAL_API_KEY",), ("MISTRAL_BASE_URL",)
)
_PERPLEXITY = Vendor(
    "perplexity",
    "Perplexity",
    "https://api.perplexity.ai",
    ("PERPLEXITY_API_KEY", "PPLX_API_KEY"),
    key_formats={"pplx-": r"([A-Za-z0-9]{48})\b"},
)
_GITHUB = Vendor(
    "github",
    "GitHub",
    key_variables=("GITHUB_TOKEN", "GH_TOKEN"),
    key_formats={f"gh{kind}_": r"([A-Za-z0-9]{36,})" for kind in "pousr"}
    | {"github_pat_": r"(\w{82})"},
    variable_words=("GITHUB", "GH", "ACTIONS"),
    mcp_origins=(BUILTIN_SERVER,),
)
_AWS = Vendor(
    "aws",
    "AWS",
    key_variables=("AWS_SECRET_ACCESS_KEY", "AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN"),
    key_formats={"AKIA": r"([A-Z0-9]{16})(?![\w+])", "ASIA": r"([A-Z2-7]{16})(?![\w+])"},
)

# The service of a workspace that names none. Its variables, or else dago's, set up the workspace
# that is used without -w. Those of each other service set up a ready-made workspace of its name.
DEFAULT = LANGSMITH
READY_MADE = {ANTHROPIC.name: ANTHROPIC}
SERVICES = {DEFAULT.name: DEFAULT, **READY_MADE, DAGO.name: DAGO}

# By the prefix of a model's id. None of them works without a key.
MODEL_VENDORS = {"anthropic": ANTHROPIC} | {
    vendor.name: vendor
    for vendor in (
        OPENAI,
        _GOOGLE,
        _MISTRAL,
        _PERPLEXITY,
        _model_vendor("baseten", "Baseten", "inference.baseten.co"),
        _model_vendor("cohere", "Cohere", "api.cohere.com"),
        _model_vendor("deepseek", "DeepSeek", "api.deepseek.com"),
        _model_vendor("fireworks", "Fireworks", "api.fireworks.ai"),
        _model_vendor("groq", "Groq", "api.groq.com", {"gsk_": r"([A-Za-z0-9]{52})\b"}),
        _model_vendor("openrouter", "OpenRouter", "openrouter.ai", {"sk-or-": r"v1-(\w{64})"}),
        _model_vendor("together", "Together", "api.together.xyz"),
        _model_vendor("upstage", "Upstage", "api.upstage.ai"),
        _model_vendor("xai", "xAI", "api.x.ai", {"xai-": r"([A-Za-z0-9]{80})\b"}),
    )
}

VENDORS = (DAGO, LANGSMITH, *MODEL_VENDORS.values(), _GITHUB, _AWS)
_ISSUERS = {prefix: vendor for vendor in VENDORS for prefix in vendor.key_prefixes}


def issuer_of(key: str) -> Vendor | None:
    """Whose key this is, by how it starts."""
    prefix = max(filter(key.startswith, _ISSUERS), key=len, default="")
    if prefix == _COMMON_PREFIX and not re.match(prefix + OPENAI.key_formats[prefix], key):
        return None
    return _ISSUERS.get(prefix)


def is_dago_key(key: str) -> bool:
    """Whether `dago serve` or `dago admin` made this key."""
    return any(re.fullmatch(start + rest, key) for start, rest in DAGO.key_formats.items())


def owner_of(variable: str) -> Vendor | None:
    """Whose credential a variable holds, by its name."""
    name = variable.upper()
    if not re.search(_CREDENTIAL, name):
        return None
    for vendor in VENDORS:
        if name in vendor.key_variables or any(
            f"_{word}_" in f"_{name}_" for word in vendor.variable_words
        ):
            return vendor
    return None


def keys_in(text: str) -> list[str]:
    """What looks like a key in a short text, such as a header or a setting."""
    starts = "|".join(map(re.escape, _ISSUERS))
    words = re.findall(rf"(?<![A-Za-z0-9])(?:{starts})[\w-]+", text)
    # Unlike LangSmith's, a prefix such as `dago_` also starts names, which have no long run.
    return [
        word
        for word in words
        if word.startswith(LANGSMITH.key_prefixes) or re.search("[A-Za-z0-9]{16}", word)
    ]
