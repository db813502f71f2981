"""The results of checks as JUnit XML."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from dago_cli.checks.results import CheckResult
from dago_cli.core.secret import hide_api_keys

# What XML 1.0 cannot hold, even as a character reference, and what a terminal would obey.
_UNFIT = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def junit_xml(suites: Mapping[str, Sequence[CheckResult]]) -> bytes:
    """The results as a JUnit document.

    A check that could not be judged is an `error`, and one that is not met a `failure`.
    """
    root = Element("testsuites", _totals([r for results in suites.values() for r in results]))
    for name, results in suites.items():
        suite = SubElement(root, "testsuite", _totals(results), name=fit_text(name))
        for result in results:
            names = {"name": fit_text(result.name), "classname": fit_text(name)}
            _describe(SubElement(suite, "testcase", names, time=f"{result.seconds:.3f}"), result)
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _totals(results: Sequence[CheckResult]) -> dict[str, str]:
    broken = [not result.judged for result in results if result.failed]
    return {
        "tests": str(len(results)),
        "failures": str(broken.count(False)),
        "errors": str(broken.count(True)),
        "skipped": str(sum(result.skipped for result in results)),
        "time": f"{sum(result.seconds for result in results):.3f}",
    }


def _describe(case: Element, result: CheckResult) -> None:
    attempt, run = result.typical, result.typical.run
    if result.skipped:
        SubElement(case, "skipped", message=" ".join(attempt.notes))
        return
    if result.failed:
        kind = "failure" if result.judged else "error"
        detail = SubElement(case, kind, message=fit_text(" ".join(attempt.reasons)))
        detail.text = fit_text("\n".join([*attempt.reasons, "", "Reply:", run.response]))
    told = [f"Thread: {run.thread_id}"] if run.thread_id else []
    if len(result.attempts) > 1:
        told.append(f"Passed: {result.passes} of {len(result.attempts)}")
    SubElement(case, "system-out").text = fit_text(
        "\n".join([*told, *attempt.notes, "", run.response])
    )


def fit_text(text: str) -> str:
    text = hide_api_keys(text).replace("\r\n", "\n")
    return _UNFIT.sub(lambda match: ascii(match[0])[1:-1], text)
