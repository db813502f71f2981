"""Which extras an environment has. No installer records that, so look at what is installed."""

from __future__ import annotations

from collections.abc import Collection
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from dago_cli.selfupdate.install import DISTRIBUTION, find_distribution
from dago_cli.selfupdate.requirements import applies


def installed_extras(site: Path) -> set[str]:
    """The extras of the dago in this site-packages folder whose own packages are all there."""
    dago = find_distribution(DISTRIBUTION, site)
    if dago is None:
        return set()
    base = _wanted(dago, (), site)
    added = {
        extra: _wanted(dago, [extra], site) - base
        for extra in dago.metadata.get_all("Provides-Extra", [])
    }
    return {
        extra
        for extra, names in added.items()
        if names and all(find_distribution(name, site) for name in names)
    }


def _wanted(dago: metadata.Distribution, extras: Collection[str], site: Path) -> set[str]:
    """dago's own needs, and what their extras add: `psycopg[pool]` is more than `psycopg`."""
    names = set()
    for need in _needs(dago, extras):
        names.add(need.name)
        if need.extras and (found := find_distribution(need.name, site)):
            names |= {n.name for n in _needs(found, need.extras) if n not in _needs(found, ())}
    return names


def missing_packages(site: Path, extras: Collection[str]) -> list[str]:
    """What dago with these extras needs, directly or not, that the folder lacks."""
    waiting = [(DISTRIBUTION, frozenset(extras))]
    seen = set(waiting)
    missing = set()
    while waiting:
        name, wanted = waiting.pop()
        if (found := find_distribution(name, site)) is None:
            missing.add(name)
            continue
        needs = {(canonicalize_name(n.name), frozenset(n.extras)) for n in _needs(found, wanted)}
        waiting += needs - seen
        seen |= needs
    return sorted(missing)


def _needs(distribution: metadata.Distribution, extras: Collection[str]) -> list[Requirement]:
    needs = map(Requirement, distribution.requires or ())
    return [need for need in needs if applies(need.marker, extras)]
