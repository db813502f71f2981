"""The names of the files that dago writes into a project.

They stand apart from the code that reads and writes those files, which most commands never load.
"""

from __future__ import annotations

import os
from pathlib import Path

PULLED = "dago.pulled"
SKILLS_LOCK = "skills.lock"
TOOLS_LOCK = "tools.lock"
JOURNAL = ".dago-writing"  # a folder, which is there only while several files are being written
JOURNAL_STEPS = "steps.json"


def is_interrupted(root: Path) -> bool:
    """Whether a command was stopped half way through writing the project's files."""
    return os.path.lexists(root / JOURNAL / JOURNAL_STEPS)
