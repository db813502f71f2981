"""What adding, updating or removing skills would change, and writing that."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from dago_cli.core.errors import DagoError, RefusedError
from dago_cli.core.fields import Settings
from dago_cli.core.files import MAX_AGENT_BYTES, FileChanges, Files, normalised
from dago_cli.core.hints import suggest
from dago_cli.project.files.skills import SKILL_FILE, check_skill
from dago_cli.project.files.text import decode
from dago_cli.project.findings import Findings
from dago_cli.project.ignore.rules import Rules, as_native
from dago_cli.project.load.contents import check_file
from dago_cli.project.load.sandbox import check_sandbox
from dago_cli.project.load.tree import MAX_FILES, scan
from dago_cli.project.own_files import SKILLS_LOCK
from dago_cli.project.write.editor import Editor
from dago_cli.skills.catalogue import Catalogue, Offer, SkillFolder, over_limit
from dago_cli.skills.lock import LockedSkill, dump_skills_lock, read_skills_lock, skill_digest
from dago_cli.skills.snapshot import fetched
from dago_cli.skills.source import Source

SkillState = Literal["own", "unchanged", "edited", "missing"]


@dataclass(frozen=True)
class SkillChange:
    """One skill to add, update or remove.

    Without an `offer` and its `entry`, the skill is removed. `before` is what is on disk.
    """

    name: str
    before: Files
    old: LockedSkill | None
    offer: Offer | None = None
    entry: LockedSkill | None = None

    @property
    def action(self) -> Literal["add", "update", "remove", "none"]:
        if self.offer is None:
            return "remove"
        if self.old is None:
            return "add"
        return "update" if self.files or self.entry != self.old else "none"

    @property
    def files(self) -> FileChanges:
        after = self.offer.files if self.offer else {}
        paths = sorted({*self.before, *after})
        return {path: after.get(path) for path in paths if after.get(path) != self.before.get(path)}

    @property
    def loses_edits(self) -> bool:
        return bool(self.old and self.files and self.old.digest != skill_digest(self.before))


class ProjectSkills:
    """The skills of a project, as a deploy would find them. Other files may be broken."""

    def __init__(self, root: Path) -> None:
        self.root, self.locked, findings = root, read_skills_lock(root), Findings()
        self._tree = scan(root, findings, Rules(root))
        if not self._tree.complete:
            raise findings.failure()
        self._paths: dict[str, list[str]] = {}
        for path in self._tree.files:
            if path.startswith("skills/"):
                self._paths.setdefault(path.split("/")[1], []).append(path)
        self.names = sorted({*self._paths, *self.locked})

    def files(self, name: str) -> Files:
        return {p: normalised(self._tree.files[p].read_bytes()) for p in self._paths.get(name, ())}

    def state(self, name: str) -> SkillState:
        if name not in self.locked:
            return "own"
        if name not in self._paths:
            return "missing"
        is_same = skill_digest(self.files(name)) == self.locked[name].digest
        return "unchanged" if is_same else "edited"

    def to_add(
        self, source: Source, only: Collection[str], but: Collection[str], *, interactive: bool
    ) -> tuple[list[SkillChange], list[str]]:
        """The changes, and a sentence for each file that looks like a skill and is none."""
        with fetched(source, interactive=interactive) as snapshot:
            catalogue = Catalogue(snapshot)
            changes = [self._change(catalogue, place) for place in catalogue.choose(only, but)]
        if taken := [change.name for change in changes if self._is_taken(change, source)]:
            raise RefusedError(
                f"The project has other skills of these names: {', '.join(taken)}.",
                hint="Nothing was written. Rename those, or leave them out with --except NAME.",
                code="skill_exists",
            )
        return changes, catalogue.passed_over

    def to_update(self, names: Collection[str], *, interactive: bool) -> list[SkillChange]:
        by_source: dict[Source, list[str]] = {}
        for name in self._require_locked(names or self.locked):
            by_source.setdefault(self.locked[name].source, []).append(name)
        changes = []
        for source, wanted in by_source.items():
            with fetched(source, interactive=interactive) as snapshot:
                catalogue = Catalogue(snapshot)
                changes += [self._change(catalogue, self._find(catalogue, n)) for n in wanted]
        return changes

    def to_remove(self, names: Collection[str]) -> list[SkillChange]:
        return [SkillChange(n, self.files(n), self.locked[n]) for n in self._require_locked(names)]

    def check(self, changes: Sequence[SkillChange], settings: Settings) -> Findings:
        """Apply the project's limits and rules to what would be written."""
        sizes = {
            p: real.stat().st_size for p, real in self._tree.files.items() if p != "agent.json"
        }
        findings = Findings()
        rules = Rules(self.root, findings)
        for change in changes:
            for path, content in change.files.items():
                if content is None:
                    del sizes[path]
                    continue
                sizes[path] = len(content)
                check_file(path, content, rules, findings)
                is_head = path == f"skills/{change.name}/{SKILL_FILE}"
                if is_head and (text := decode(path, content, findings)) is not None:
                    check_skill(path, text, findings)
        written = {p: c for change in changes for p, c in change.files.items() if c is not None}
        check_sandbox(settings, written, findings)
        if len(sizes) > MAX_FILES:
            raise over_limit(f"{MAX_FILES:,} files")
        if sum(sizes.values()) > MAX_AGENT_BYTES:
            raise over_limit(f"{MAX_AGENT_BYTES >> 20} MiB")
        return findings

    def write(self, editor: Editor, changes: Sequence[SkillChange]) -> list[str]:
        entries = self.locked | {change.name: change.entry for change in changes}
        locked = {name: entry for name, entry in entries.items() if entry}
        files = {path: new for change in changes for path, new in change.files.items()}
        return editor.apply(files, {SKILLS_LOCK: dump_skills_lock(locked) if locked else None})

    def _change(self, catalogue: Catalogue, place: SkillFolder) -> SkillChange:
        offer, snapshot = catalogue.offer(place), catalogue.snapshot
        old = self.locked.get(place.name)
        entry = LockedSkill(snapshot.source, snapshot.commit, place.path, skill_digest(offer.files))
        if old and replace(entry, commit=old.commit) == old:
            entry = old  # a commit that touched only other files is no reason to rewrite the lock
        return SkillChange(place.name, self.files(place.name), old, offer, entry)

    def _is_taken(self, change: SkillChange, source: Source) -> bool:
        """A copy that was made by hand, and is the same, only gains its record."""
        if change.old:
            return bool(change.files) and not change.old.source.is_same_repository(source)
        folder = self.root / "skills" / as_native(change.name)
        is_empty = not os.path.lexists(folder) or (folder.is_dir() and not any(folder.iterdir()))
        return bool(change.files) and not is_empty

    def _find(self, catalogue: Catalogue, name: str) -> SkillFolder:
        """Where the skill was, or else where it has moved to."""
        if (place := SkillFolder(name, self.locked[name].path)) in catalogue.places:
            return place
        if any(place.name == name for place in catalogue.places):
            return catalogue.choose([name])[0]
        raise DagoError(
            f"{catalogue.snapshot.source} has dropped or renamed the skill {name}.",
            hint="Nothing was written. Update the others by name, or run "
            f"`{suggest('skills remove', name)}`.",
            code="not_found",
        )

    def _require_locked(self, names: Collection[str]) -> list[str]:
        if unknown := [name for name in names if name not in self.locked]:
            raise DagoError(
                f"{SKILLS_LOCK} has no skill {', '.join(unknown)}.",
                hint=f"`{suggest('skills list')}` shows which came from git. "
                "The project's own skills are plain folders, to edit or delete.",
                code="not_found",
            )
        return sorted({*names})


def protect_edits(changes: Sequence[SkillChange]) -> None:
    # Removing a skill whose folder is gone changes no file, and so loses nothing.
    if edited := [change.name for change in changes if change.loses_edits]:
        verb = "remove" if changes[0].action == "remove" else "update"
        raise RefusedError(
            f"Edited in this project: {', '.join(edited)}. Nothing was written.",
            hint="To keep the edits, name only other skills. To discard them:\n"
            f"    {suggest(f'skills {verb} --force', *edited)}",
            code="edited_locally",
            details={"edited": edited},
        )
