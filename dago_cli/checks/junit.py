"""The results of checks as JUnit XML."""

from __future__ import annotations

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from dago_cli.checks.run import CheckResult
from dago_cli.core.secret import hide_api_keys

# What XML 1.0 cannot hold, even as a character reference, and what a terminal would obey.
_UNFIT = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def junit_xml(suite_name: str, results: Sequence[CheckResult]) -> bytes:
    """A check whose run failed is an `error`, and one whose agent answered wrongly a `failure`."""
    errors = sum(result.run.error is not None for result in results)
    totals = {
        "tests": str(len(results)),
        "failures": str(sum(not result.passed for result in results) - errors),
        "errors": str(errors),
        "time": f"{sum(result.seconds for result in results):.3f}",
    }
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals, name=_fit(suite_name))
    for result in results:
        names = {"name": _fit(result.name), "classname": _fit(suite_name)}
        case = SubElement(suite, "testcase", names, time=f"{result.seconds:.3f}")
        run = result.run
        if not result.passed:
            kind = "error" if run.error else "failure"
            detail = SubElement(case, kind, message=_fit(" ".join(result.failures)))
            detail.text = _fit("\n".join([*result.failures, "", "Reply:", run.response]))
        told = [f"Thread: {run.thread_id}", *result.notes, "", run.response]
        SubElement(case, "system-out").text = _fit("\n".join(told))
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _fit(text: str) -> str:
    text = hide_api_keys(text).replace("\r\n", "\n")
    return _UNFIT.sub(lambda match: ascii(match[0])[1:-1], text)
