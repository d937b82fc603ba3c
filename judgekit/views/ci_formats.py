"""A release check's outcome for a CI system: JUnit XML, and Markdown for a pull request.

Many people can read these files, so they hold no text of a case. An error about a file may quote
one, and is therefore left to the job's log.
"""

from pathlib import Path
from xml.etree import ElementTree

from judgekit.certificates.validity import Validity
from judgekit.display import Block, Heading, Text, printable, to_markdown
from judgekit.errors import CertificateError, InputError, JudgekitError
from judgekit.files import PathLike, write_text
from judgekit.pipeline import next_steps
from judgekit.pipeline.results import CheckedCriterion, GateResult

Outcome = GateResult | Validity | JudgekitError

_ELEMENTS = {"red": "failure", "undecided": "error"}
_QUIET = "system-out"


def write_junit(outcome: Outcome, path: PathLike) -> None:
    """One test per criterion. A check that could not run is an error, never an empty suite.

    Args:
        outcome: What `gate`, `rate` or `check_certificate` returned, or the error that it raised.
        path: The XML file to write.
    """
    command = "gate"
    if isinstance(outcome, GateResult):
        command = outcome.command
        tests = [_test(outcome, *each) for each in outcome.criteria.items()]
    elif isinstance(outcome, Validity):
        tests = [("certificate", _QUIET if outcome.valid else "error", str(outcome))]
    else:
        tests = [("gate", "error", "\n".join(_without_texts(outcome)))]
    kinds = [kind for _, kind, _ in tests]
    suites = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(suites, "testsuite", name="judgekit", tests=str(len(tests)))
    suite.attrib |= {f"{kind}s": str(kinds.count(kind)) for kind in _ELEMENTS.values()}
    for name, kind, message in tests:
        test = ElementTree.SubElement(
            suite, "testcase", classname=f"judgekit.{command}", name=printable(name)
        )
        detail = ElementTree.SubElement(test, kind)
        detail.text = printable(message)
        if kind != _QUIET:
            detail.set("message", detail.text)
    ElementTree.indent(suites)
    write_text(Path(path), ElementTree.tostring(suites, "utf-8", xml_declaration=True).decode())


def write_markdown(outcome: Outcome, path: PathLike) -> None:
    """Write a summary for a pull request or a job's page, in which users' text stays text.

    Args:
        outcome: What `gate`, `rate` or `check_certificate` returned, or the error that it raised.
        path: The Markdown file to write.
    """
    blocks: list[Block]
    if isinstance(outcome, GateResult):
        blocks = list(outcome.blocks(ids=False))
    elif isinstance(outcome, Validity):
        blocks = list(outcome.blocks())
    else:
        blocks = [Heading("No trustworthy answer"), *map(Text, _without_texts(outcome))]
    write_text(Path(path), to_markdown(blocks) + "\n")


def _test(result: GateResult, name: str, checked: CheckedCriterion) -> tuple[str, str, str]:
    lines = [f"{result.title}.", checked.sentence, checked.source]
    lines += [each.text for each in next_steps.advice(checked.reason)]
    return name, _ELEMENTS.get(checked.status, _QUIET), "\n".join(lines)


def _without_texts(error: JudgekitError) -> list[str]:
    if isinstance(error, CertificateError):
        return [line.strip(" -") for line in str(error).splitlines()]
    stand_in = next_steps.check_not_finished(is_bad_input=isinstance(error, InputError))
    return [each.text for each in next_steps.advice(error.reason or stand_in)]
