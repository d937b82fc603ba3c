"""What a certificate covers: this judge and model version, on outputs like the labelled ones."""

import math
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from judgekit.advice import either, option, step
from judgekit.cases import SOURCE_FIELDS, TEXT_FIELDS, Case, listed
from judgekit.certificates.certificate import Certificate, same_judge_on
from judgekit.certificates.checks import checked_cases
from judgekit.conversations import judged
from judgekit.conversations.turns import Transcript
from judgekit.display import count, some
from judgekit.errors import CertificateError, InputError
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.judge import Judge
from judgekit.judging.runs import JudgeCard, Run, Verdict
from judgekit.pipeline import next_steps
from judgekit.reasons import Reason
from judgekit.rubric import Criterion, Rubric

# This many labelled cases of a kind vouch for a whole file of it, and fewer for a part.
CASES_TO_VOUCH = 10
# Lengths are compared in doublings: a case vouches for outputs that are this many away.
DOUBLINGS = 2
# Shorter texts than this all count as equally long.
SHORT = 4
_LETTERS_READ = 40
_QUESTION_MARKS = frozenset("?？؟")
# Unicode's controls, formats, spaces and lone accents, and its few letters that print as a gap.
_UNSEEN_CATEGORIES = frozenset({"Cc", "Cf", "Zs", "Zl", "Zp", "Mn"})
_FILLERS = frozenset("\u115f\u1160\u2800\u3164\uffa0")


class _Kind(NamedTuple):
    """What can be seen of an output without judging it."""

    fields: tuple[bool, ...]
    # Who has the last turn of a conversation that does not end on a reply.
    ending: str | None
    script: str
    doublings: int


def covered_run(
    golden: GoldenSet,
    judge: Judge,
    rubric: Rubric,
    outputs: Iterable[Case] | Run,
    certificate: Certificate,
    options: Mapping[str, Any],
) -> Run:
    """A verdict on every output and criterion, by the certified judge and model version."""
    if isinstance(outputs, Run):
        run = outputs
        check_texts(golden, judge, rubric, run.verdicts)
    else:
        outputs = listed(outputs)
        check_texts(golden, judge, rubric, outputs)
        expected = expected_models(certificate, judge)
        run = judge.run(rubric, outputs, **{**options, "expect_models": expected})
    require_covered(certificate, run, rubric.criteria)
    return run


def require_covered(certificate: Certificate, run: Run, criteria: Collection[str]) -> None:
    """Refuse verdicts of another judge or model version, and a run that lacks some."""
    require_certified(certificate, run.judge, criteria)
    if change := certificate.model_change(run):
        raise refusal(next_steps.verdicts_of_another_model(change=change))
    cases = {verdict.case for verdict in run.verdicts}
    for name in criteria:
        if not run.by_criterion[name]:
            raise InputError(f"There are no verdicts on {name}, and an empty run proves nothing.")
        if missing := sorted(cases - run.by_criterion[name].keys()):
            raise InputError(
                f"{count(len(missing), 'output')} with no verdict on {name}: {some(missing)}. "
                "Judge the outputs again."
            )


def expected_models(certificate: Certificate, judge: Judge) -> list[str]:
    """The certified model versions, so that a run can stop at the first answer by another.

    None are given if one is unknown, as when a cascade's second judge was never asked.
    `require_covered` then checks the finished run.
    """
    judges = (judge, judge.second(), *judge.jury().values())
    asked = [each.settings.model for each in judges if each]
    known = [certificate.reported_models.get(model, []) for model in asked]
    return [model for models in known for model in models] if all(known) else []


def require_certified(certificate: Certificate, judge: JudgeCard, criteria: Iterable[str]) -> None:
    certified = same_judge_on(judge, certificate.criteria)
    for name in criteria:
        if name not in certified:
            raise refusal(next_steps.verdicts_of_another_judge(criterion=name))


def refusal(reason: Reason) -> CertificateError:
    return CertificateError(f"{reason.problem} {reason.remedy}", reason=reason)


def check_texts(
    golden: GoldenSet, judge: Judge, rubric: Rubric, outputs: Sequence[Case | Verdict]
) -> None:
    """Refuse, before any call, outputs that all lack what the judge was calibrated with."""
    for field in _shown_fields(judge.card(rubric), rubric.criteria):
        lacking = sum(not _has(case, field) for case in golden.cases)
        is_usual = lacking * CASES_TO_VOUCH < len(golden.cases)
        if is_usual and outputs and not any(_has(output, field) for output in outputs):
            mapping = {field: "COLUMN"}
            how = either(
                terminal=option(columns=mapping), python=step("read_cases", columns=mapping)
            )
            raise InputError(
                f"The cases in {golden.name} have their {field}, and none of these outputs does. "
                f"Give {'it' if field in TEXT_FIELDS else 'them'}, as with {how}. To judge "
                "without, draw and label such outputs, and calibrate again."
            )


def is_empty(output: Case | Verdict, criterion: Criterion) -> bool:
    """Whether there is no reply to pass, whatever the judge says: silence breaks no rule."""
    if output.crashed if isinstance(output, Case) else output.cause == "crashed":
        return True
    if criterion.allow_empty:
        return False
    if is_blank(output.output):
        return judged.is_empty(output.texts | {"output": ""}, criterion.judges)
    if criterion.judges != "last_reply" or not _has(output, "messages"):
        return False
    # A question after the last reply went unanswered. Other endings are left to `untested`.
    later = output.turns[judged.shared_turns(output.texts) :]
    return any(turn.role == "user" and _QUESTION_MARKS.intersection(turn.text) for turn in later)


def is_blank(text: str | None) -> bool:
    """Whether a text shows nothing."""
    return all(x in _FILLERS or unicodedata.category(x) in _UNSEEN_CATEGORIES for x in text or "")


def untested(
    golden: GoldenSet,
    certificate: Certificate,
    criterion: str,
    run: Run,
    failed_checks: bool = False,
) -> dict[str, str]:
    """The outputs unlike those on which people tested the judge: by id, the way they differ.

    A spot check counts as a test if the judge held up in it or, with `failed_checks`, in any case.
    """
    certified = certificate.criteria[criterion]
    labelled = [golden.by_id[case] for case in certified.labels if case in golden.by_id]
    labelled += checked_cases(golden, certificate, criterion, failed_checks=failed_checks)
    shown = _shown_fields(run.judge, [criterion])
    fields = [f for f in shown if f == "messages" or any(_has(case, f) for case in labelled)]
    tested = Counter(kind for case in labelled for kind in _kinds(case, fields))
    outputs = run.by_criterion[criterion].values()
    kinds = [_kinds(output, fields) for output in outputs]
    # A judge that was never probed may favour length, so only cases as long vouch for an output.
    shorter = DOUBLINGS if certified.probed else 0
    unlike, amounts = {}, Counter(kind for each in kinds for kind in each)
    for kind, amount in amounts.items():
        needed = min(amount, math.ceil(CASES_TO_VOUCH * amount / amounts.total()))
        if difference := _difference(kind, tested, needed, shorter):
            unlike[kind] = difference
    return {
        output.case: unlike[kind]
        for output, each in zip(outputs, kinds, strict=True)
        for kind in each
        if kind in unlike
    }


def _difference(kind: _Kind, tested: Counter[_Kind], needed: int, shorter: int) -> str | None:
    """The first respect in which fewer than `needed` of the tested cases are like this kind."""
    respects: dict[str, Callable[[_Kind], bool]] = {
        "fields": lambda each: each.fields == kind.fields,
        "last turn": lambda each: kind.ending in (None, each.ending),
        "script": lambda each: each.script == kind.script,
        "length": lambda each: -shorter <= each.doublings - kind.doublings <= DOUBLINGS,
    }
    alike = list(tested)
    for respect, is_alike in respects.items():
        alike = list(filter(is_alike, alike))
        if sum(tested[each] for each in alike) < needed:
            return respect
    return None


def _kinds(case: Case | Verdict, fields: Sequence[str]) -> list[_Kind]:
    """One for an output, and two for a pair."""
    has = tuple([_has(case, field) for field in fields])
    # A run that died may end on a request or a tool call, and an earlier reply is then judged.
    last = case.turns[-1] if _has(case, "messages") and case.turns else None
    ending = last.role if last and (last.role != "assistant" or last.calls) else None
    return [
        _Kind(has, ending, _script(text), max(len(text), SHORT).bit_length())
        for text in (case.output, case.output_b)
        if text and not is_blank(text)
    ]


def _script(text: str) -> str:
    """The commonest script among letters from all over the text."""
    if not any(map(str.isalpha, text)):
        return "NONE"
    if text.isascii():
        return "LATIN"
    letters = filter(str.isalpha, text[:: len(text) // _LETTERS_READ + 1])
    scripts = Counter(map(_script_of_letter, letters))
    return max(scripts, key=scripts.__getitem__, default="LATIN")


@cache
def _script_of_letter(letter: str) -> str:
    script = unicodedata.name(letter, "OTHER").split()[0]
    return "CJK" if script.startswith(("HIRAGANA", "KATAKANA")) else script


def _shown_fields(judge: JudgeCard, criteria: Iterable[str]) -> list[str]:
    """A function sees them all. An outside judge's export need not hold all that it saw."""
    if not judge.can_be_probed:
        return []
    prompts = [judge.criteria[name].prompt for name in criteria]
    shown = (f for f in SOURCE_FIELDS if any(not p or f"{{{{{f}}}}}" in p for p in prompts))
    return ["messages", *shown]


def _has(case: Case | Verdict, field: str) -> bool:
    if field == "messages":
        return isinstance(case.input, Transcript) or isinstance(case.output, Transcript)
    text = getattr(case, field)
    # Two conversations that differ from their first turn on have no input, and lack none.
    return isinstance(text, Transcript) or not is_blank(text)
