"""A gate's outcome for a CI system: JUnit XML, and Markdown for a pull request."""

from pathlib import Path
from xml.etree import ElementTree

from judgekit.certificates.validity import Validity
from judgekit.display import Code, Heading, printable, to_markdown
from judgekit.errors import JudgekitError
from judgekit.files import PathLike, write_text
from judgekit.pipeline.gate_results import GateResult

GateEnding = GateResult | Validity | JudgekitError

_ELEMENTS = {"green": "system-out", "red": "failure", "undecided": "error"}


def write_junit(outcome: GateEnding, path: PathLike) -> None:
    """One test per criterion. A gate that could not run is an error, never an empty suite.

    Args:
        outcome: What `gate` or `check_certificate` returned, or the error that it raised.
        path: The XML file to write.
    """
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
        test = ElementTree.SubElement(
            suite, "testcase", classname="judgekit.gate", name=printable(name)
        )
        detail = ElementTree.SubElement(test, kind)
        detail.text = printable(message)
        if kind != "system-out":
            detail.set("message", detail.text)
    ElementTree.indent(suites)
    write_text(Path(path), ElementTree.tostring(suites, "utf-8", xml_declaration=True).decode())


def write_markdown(outcome: GateEnding, path: PathLike) -> None:
    """Write a summary for a pull request or a job's page, in which users' text stays text.

    Args:
        outcome: What `gate` or `check_certificate` returned, or the error that it raised.
        path: The Markdown file to write.
    """
    if not isinstance(outcome, JudgekitError):
        text = to_markdown(outcome.blocks())
    else:
        text = to_markdown([Heading("Gate: no trustworthy answer"), Code(str(outcome))])
    write_text(Path(path), text + "\n")
