import difflib
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dago_cli.ui.diff import unified_diff

texts = st.lists(st.sampled_from("abcd"), max_size=30)


def diff(old, new):
    before, after = ("".join(f"{line}\n" for line in lines) for lines in (old, new))
    return unified_diff(before, after, "f").split("\n")[2:]


def patched(old, lines):
    result, at = [], 0
    for line in lines:
        if hunk := re.match(r"@@ -(\d+)(,0)?", line):
            start = int(hunk[1]) - (not hunk[2])
            result, at = result + old[at:start], start
            continue
        if line[0] != "+":
            assert old[at] == line[1:]
            at += 1
        if line[0] != "-":
            result.append(line[1:])
    return result + old[at:]


def common(old, new):
    row = [0] * (len(new) + 1)
    for line in old:
        above, row = row, [0]
        for j, other in enumerate(new):
            row.append(above[j] + 1 if line == other else max(above[j + 1], row[j]))
    return row[-1]


@given(texts, texts)
def test_a_diff_is_a_shortest_patch(old, new):
    lines = diff(old, new)
    assert patched(old, lines) == new
    assert sum(line[0] == "-" for line in lines) == len(old) - common(old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [("", "a"), ("ab", ""), ("a", "b"), ("a", "a"), ("abcdefghijklm", "Xbcdefghijkl")],
)
def test_hunks_are_written_as_difflib_writes_them(old, new):
    assert diff(old, new) == list(difflib.unified_diff(old, new, lineterm=""))[2:]


def test_a_long_file_with_every_second_line_changed():
    old = [f"line {n}" for n in range(9_900)]
    new = [f"other {n}" if n % 2 else line for n, line in enumerate(old)]
    lines = diff(old, new)
    assert (patched(old, lines), len(lines)) == (new, 1 + 9_900 + 4_950)
