"""Git questions about the job's checkout and its pull request."""

from __future__ import annotations

from pathlib import Path

from dago_cli.action.job import Job
from dago_cli.project.git.ancestry import ancestry
from dago_cli.project.git.repository import find_repository, run_git


def is_of_pull_request(job: Job, folder: Path, head: str) -> bool:
    """Whether the checkout has the pull request's `head` commit: itself, merged or built upon."""
    repository = _repository(job, folder)
    commits = _head_and_parents(repository)
    if not (commits and head):
        return not job.starts_on_base
    return head in commits or ancestry(repository, head) == "ancestor"


def base_commit(job: Job, folder: Path) -> str:
    """What the change is to be compared with, or nothing."""
    match _head_and_parents(_repository(job, folder)):
        # GitHub's trial merge is with the branch as it is, which can be newer than the event says.
        case [_, base, head] if head == job.head_commit:
            return base
    return job.base_commit


def has_commit(job: Job, folder: Path, commit: str) -> bool:
    asked = ("cat-file", "-e", "--end-of-options", f"{commit}^{{commit}}")
    return run_git(_repository(job, folder), *asked) is not None


def _repository(job: Job, folder: Path) -> Path:
    return find_repository(folder.resolve()) or job.checkout


def _head_and_parents(repository: Path) -> list[str]:
    """Read from the commit itself, since a shallow clone pretends that it has no parents."""
    answer = run_git(repository, "cat-file", "--batch=head %(objectname)", feed=b"HEAD\n") or b""
    fields = (line.partition(b" ") for line in answer.partition(b"\n\n")[0].splitlines())
    return [value.decode() for name, _, value in fields if name in (b"head", b"parent")]
