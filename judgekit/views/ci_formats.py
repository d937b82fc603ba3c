"""A gate's outcome for a CI system: JUnit XML, and Markdown for a pull request."""

import re
from pathlib import Path
from xml.etree import ElementTree

from judgekit.certificates.validity import Validity
from judgekit.display import Code, Heading, to_markdown
from judgekit.errors import JudgekitError
from judgekit.files import PathLike, write_text
from judgekit.pipeline.gate_results import GateResult

Outcome = GateResult | Validity | JudgekitError

_ELEMENTS = {"green": "system-out", "red": "failure", "undecided": "error"}
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_junit(outcome: Outcome, path: PathLike) -> None:
    """One test per criterion. A gate that could not run is an error, never an empty suite."""
    if isinstance(outcome, GateResult):
        tests = [(n, _ELEMENTS[each.status], each.sentence) for n, each in outcome.criteria.items()]
    elif isinstance(outcome, Validity):
        tests = [("certificate", "system-out" if outcome.valid else "error", str(outcome))]
    else:
        tests = [("gate", "error", str(outcome))]
    kinds = [kind for _, kind, _ in tests]
    totals = {
        "tests": len(tests),
        "failures": kinds.count("failure"),
        "errors": kinds.count("error"),
    }
    suites = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(suites, "testsuite", {k: str(v) for k, v in totals.items()})
    suite.set("name", "judgekit")
    for name, kind, message in tests:
        test = ElementTree.SubElement(suite, "testcase", classname="judgekit.gate", name=name)
        detail = ElementTree.SubElement(test, kind)
        detail.text = _NOT_IN_XML.sub(" ", message)
        if kind != "system-out":
            detail.set("message", detail.text)
    ElementTree.indent(suites)
    write_text(Path(path), ElementTree.tostring(suites, "utf-8", xml_declaration=True).decode())


def write_markdown(outcome: Outcome, path: PathLike) -> None:
    if not isinstance(outcome, JudgekitError):
        text = to_markdown(outcome.blocks())
    else:
        text = to_markdown([Heading("Gate: no trustworthy answer"), Code(str(outcome))])
    write_text(Path(path), text + "\n")
