"""The demo: a real judge as it comes, then fitted, and what still keeps it from gating."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import judgekit as jk
from judgekit.advice import name_subject, step
from judgekit.cli import console as c
from judgekit.display import Block, Bullets, Heading, Table, Text, count, number, percent

if TYPE_CHECKING:
    from judgekit.improving.tuning import Tuning


def demo(as_json: c.JsonOption = False) -> None:
    """Calibrate the embedded judge on an example set, then fit it. It needs no key."""
    golden, judge = c.open_set_and_judge(jk.example("support-replies"), "embedded")
    before = jk.certify(golden, judge)
    before.save()
    tuning = jk.tune(golden, judge)
    after = jk.certify(golden, tuning.judge) if tuning.judge else before
    name_subject(golden.short_path, after.run.judge.name)
    files = {"report": jk.report(after), "certificate": after.certificate_file}
    data = files | after.to_dict() | {"before": before.to_dict(), "tuning": tuning.to_dict()}
    data["may_gate"] = jk.check_certificate(golden, tuning.judge or judge).valid
    written = [Text(f"Report: {files['report']}"), Text(f"Certificate: {files['certificate']}")]
    c.emit([*_story(before, tuning, after), Heading("Files"), *written], data, as_json=as_json)


def _story(before: "jk.Calibration", tuning: "Tuning", after: "jk.Calibration") -> Iterator[Block]:
    golden, path = before.golden, before.golden.short_path
    yield Text(
        f"A small model on this machine judges {count(len(golden.cases), 'support case')}. Kappa "
        "is its agreement with the labels beyond chance: 0 is guessing, 1 is perfect."
    )
    yield Heading(f"1. As it comes: judgekit calibrate {path} embedded")
    yield _figures(before)
    yield Heading(f"2. Fitted to the labels: judgekit tune {path} embedded")
    yield _figures(after)
    for name, tuned in tuning.criteria.items():
        if not (tuned.helped and tuned.proposal):
            yield Text(f"{name}: nothing helped, so the judge is left as it is.")
            continue
        kept = f"{name}: kept {tuned.proposal.description}."
        yield Text(f"{kept} Each case is scored by a fit that did not see it.")
        if code := tuned.candidates.get("code"):
            kappa = number(code.agreement.kappa_on(golden.bars.grade_on))
            yield Text(f"Code alone, which compares words and numbers, reaches {kappa}.")
    yield Heading("3. May it gate releases now?")
    yield Text(*after.answer)
    problems: dict[str, list[str]] = {}
    for name, each in after.criteria.items():
        for reason in each.grade.reasons:
            problems.setdefault(reason.problem, []).append(name)
    reasons = [f"{', '.join(names)}: {problem}" for problem, names in problems.items()]
    yield Bullets([*reasons, *after.warnings])
    yield Text(f"Next: read its mistakes, with {step('explore')}.")


def _figures(calibration: "jk.Calibration") -> Table:
    header = "Criterion", "Grade", "Kappa", "Failures let through", "Good cases failed"
    rows = [
        (
            name,
            each.grade.name,
            number(each.agreement.kappa_on(calibration.golden.bars.grade_on)),
            percent(each.agreement.false_pass),
            percent(each.agreement.false_fail),
        )
        for name, each in calibration.criteria.items()
    ]
    return Table(header, rows)
