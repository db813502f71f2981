"""Variables come from the shell, then the nearest .env, then ~/.deepagents/.env."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from dago_cli.config import envfile
from dago_cli.config.envfile import Warn
from dago_cli.config.values import Sourced, same_endpoint
from dago_cli.core.errors import ConfigError, DagoError
from dago_cli.core.secret import api_key
from dago_cli.core.vendors import MODEL_VENDORS, VENDORS, Vendor

# These decide where a key is sent and who can read it on the way, so no repository sets them.
_FORBIDDEN = "|".join(
    [
        *(name for vendor in VENDORS for name in vendor.endpoint_variables),
        r"(AZURE_)?({})_\w*(ENDPOINTS?|URL|API_BASE)".format(
            "|".join(word for v in VENDORS if v.endpoint_variables for word in v.variable_words)
        ),
        r"\w+_PROXY|SSL_CERT_\w+|SSLKEYLOGFILE|\w+_CA_(BUNDLE|CERTS)|PYTHONHTTPSVERIFY",
        r"DAGO_(?!API_KEY$)\w*",
    ]
)


@dataclass(frozen=True, eq=False, repr=False)
class Layer:
    """One place that sets variables. `ignored` is what it holds but may not supply."""

    place: str
    values: Mapping[str, str]
    ignored: Mapping[str, str] = field(default_factory=dict)
    broken: Mapping[str, str] = field(default_factory=dict)

    def first(self, *names: str) -> Sourced | None:
        """The first of the names that is set and not blank."""
        for name in names:
            if value := self.values.get(name, "").strip():
                return Sourced(value, f"{name} in {self.place}")
        # A later place or a default would stand in for it, and could be another workspace's.
        for place, text in self.broken.items():
            if any(name in text for name in names):
                raise envfile.broken_line(place)
        return None

    def stated_endpoint(self, vendor: Vendor) -> str | None:
        """The endpoint that the vendor's key in this place was written down for."""
        stated = replace(self, values=self.ignored or self.values).first(*vendor.endpoint_variables)
        return stated.value if stated else None


class Variables:
    """The variables of the shell, the project's .env and the user's .env.

    Each file is read at most once, and only if it is asked.
    """

    def __init__(self, folder: Path, *, warn: Warn, given: Mapping[str, str] | None = None) -> None:
        self._folder = folder
        self._warn = warn
        self.shell = Layer("the environment", {**os.environ, **given} if given else os.environ)

    @cached_property
    def project(self) -> Layer:
        path = envfile.nearest_env_file(self._folder)
        if path is None:
            return Layer(".env", {})
        values, broken = envfile.read_project_file(path, warn=self._warn)
        forbidden = [name for name in values if re.fullmatch(_FORBIDDEN, name, re.IGNORECASE)]
        ignored = {name: values.pop(name) for name in forbidden}
        if ignored:
            self._warn(
                f"Ignored {', '.join(ignored)} in {path}: a project may not set an endpoint, "
                "a proxy, TLS or dago's own variables. Export what you need in your shell."
            )
        return Layer(str(path), values, ignored, broken)

    @cached_property
    def _outer(self) -> list[Layer]:
        """These supply nothing, but their owner may count on a destination in one."""
        layers = []
        for path in envfile.outer_env_files(self._folder):
            with suppress(DagoError):  # it may be another program's, such as a pipe of secrets
                values = envfile.read_project_file(path, warn=lambda message: None).values
                layers.append(Layer(str(path), values))
        return layers

    @cached_property
    def user(self) -> Layer:
        path = envfile.user_env_file()
        if not envfile.is_present(path):
            return Layer(str(path), {})
        values, broken = envfile.read_user_file(path, warn=self._warn)
        return Layer(str(path), values, broken=broken)

    def layers(self) -> tuple[Layer, ...]:
        return self.shell, self.project, self.user

    def own(self, *names: str) -> Sourced | None:
        """A value that only the user can set, never a project."""
        return self.shell.first(*names) or self.user.first(*names)

    def refuse_ignored(self, names: Sequence[str], used: str | None) -> None:
        """Raise if a .env of the project names another destination than the one that would be used.

        A value in the shell outranks the file, and so leaves no doubt about what was meant.
        """
        if self.shell.first(*names):
            return
        places = [replace(self.project, values=self.project.ignored), *self._outer]
        stated = next(filter(None, (place.first(*names) for place in places)), None)
        if stated is None or stated.value == used or same_endpoint(stated.value, used or ""):
            return
        raise ConfigError(
            f"{stated.source} names a destination, which a project may not choose. "
            "dago stopped, because it would have used another one.",
            hint="If you trust that value, export the variable in your shell. "
            "Otherwise remove it from the file.",
            code="ignored_setting",
        )

    def holders(self, name: str) -> Iterator[Layer]:
        """The places that may supply the key in this variable, in order."""
        yield self.shell
        if name.endswith("_API_KEY"):
            yield self.project
        yield self.user

    def read(self, names: Collection[str]) -> dict[str, str]:
        """The values of those names that are set. An empty value yields to a later place's."""
        found: dict[str, str] = {}
        for layer in self.layers() if names else ():
            found |= {n: layer.values[n] for n in names if n in layer.values and not found.get(n)}
        return found


def read_variables(names: Collection[str], folder: Path, *, warn: Warn) -> dict[str, str]:
    return Variables(folder, warn=warn).read(names)


def provider_keys(folder: Path, *, warn: Warn) -> dict[str, str]:
    """Every *_API_KEY that is set. From now on they are masked in all output."""
    found: dict[str, str] = {}
    for layer in Variables(folder, warn=warn).layers():
        for name in layer.values:
            if name.endswith("_API_KEY") and name not in found and (key := layer.first(name)):
                found[name] = api_key(key.value).value
    return found


class ModelVariables(Mapping[str, str]):
    """The keys and endpoints of the model vendors.

    Reading an endpoint raises if the project's .env names another, so only the models that would
    go astray are stopped.
    """

    def __init__(self, keys: Mapping[str, str], variables: Variables) -> None:
        self._variables = variables
        self._vendors = {n: v for v in MODEL_VENDORS.values() for n in v.endpoint_variables}
        self._values = {**keys, **variables.read(self._vendors)}

    def __getitem__(self, name: str) -> str:
        if vendor := self._vendors.get(name):
            own = self._variables.own(*vendor.endpoint_variables)
            used = own.value if own else vendor.hosted
            self._variables.refuse_ignored(vendor.endpoint_variables, used)
            # The shell's endpoint wins over the file's, whichever of the names each has.
            return own.value if own else self._values[name]
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


def model_variables(folder: Path, warn: Warn) -> ModelVariables:
    return ModelVariables(provider_keys(folder, warn=warn), Variables(folder, warn=lambda _: None))
