"""Whether a certificate covers some outputs and the verdicts on them."""

from collections.abc import Iterable, Sequence
from typing import Any

from judgekit.advice import Advised, either, option, step
from judgekit.cases import SOURCE_FIELDS, TEXT_FIELDS, Case, listed
from judgekit.certificates.certificate import Certificate, same_judge_on
from judgekit.certificates.validity import check_certificate
from judgekit.conversations.judged import is_conversation
from judgekit.conversations.passages import Passages
from judgekit.conversations.turns import Transcript
from judgekit.display import count, some
from judgekit.errors import CertificateError, InputError
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.judge import Judge
from judgekit.judging.runs import JudgeCard, Run
from judgekit.judging.verdicts import Verdict
from judgekit.rubric import Rubric
from judgekit.tables.table import is_missing


def certified_run(
    golden: GoldenSet,
    judge: Judge,
    rubric: Rubric,
    outputs: Iterable[Case] | Run,
    allow_model_labels: bool,
    **options: Any,
) -> tuple[Run, Certificate, list[str]]:
    """Verdicts that a valid certificate covers, with that certificate and its warnings."""
    validity = check_certificate(
        golden, judge, criteria=rubric.criteria, allow_model_labels=allow_model_labels
    )
    certificate = validity.require()
    run, warnings = covered_run(golden, judge, rubric, outputs, certificate, **options)
    return run, certificate, [*validity.warnings, *warnings]


def covered_run(
    golden: GoldenSet,
    judge: Judge,
    rubric: Rubric,
    outputs: Iterable[Case] | Run,
    certificate: Certificate,
    **options: Any,
) -> tuple[Run, list[str]]:
    """Whole verdicts by the certificate's own judge and model version, and any warnings."""
    warnings: list[str] = []
    if isinstance(outputs, Run):
        run = outputs
        # Another tool's export need not hold all that its judge saw.
        if judge.kind.can_be_called:
            judged = {verdict.case: verdict for verdict in run.verdicts}
            warnings += check_texts(golden, judge, rubric, list(judged.values()))
    else:
        outputs = listed(outputs)
        warnings += check_texts(golden, judge, rubric, outputs)
        expected = expected_models(certificate, judge)
        run = judge.run(rubric, outputs, expect_models=expected, **options)
    require_certified(certificate, run.judge, rubric.criteria)
    require_same_model(certificate, run)
    _require_whole(run, rubric.criteria)
    return run, warnings


def expected_models(certificate: Certificate, judge: Judge) -> list[str]:
    """The certified model versions, so that a run can stop at the first answer by another.

    None are given if one is unknown, as when a cascade's second judge was never asked.
    `require_same_model` then checks the finished run.
    """
    judges = (judge, judge.second(), *judge.jury().values())
    asked = [each.settings.model for each in judges if each]
    known = [certificate.reported_models.get(model, []) for model in asked]
    return [model for models in known for model in models] if all(known) else []


def require_certified(certificate: Certificate, judge: JudgeCard, criteria: Iterable[str]) -> None:
    certified = same_judge_on(judge, certificate.criteria)
    for name in criteria:
        if name not in certified:
            raise CertificateError(
                f"{name}: these verdicts are not from the certified judge. If the judge was "
                f"edited, run {step('certify')}; otherwise judge the outputs again."
            )


def require_same_model(certificate: Certificate, run: Run) -> None:
    if change := certificate.model_change(run):
        raise CertificateError(f"{change} Run {step('certify', cache=False)}.")


def check_texts(
    golden: GoldenSet, judge: Judge, rubric: Rubric, outputs: Sequence[Case | Verdict]
) -> list[str]:
    """Warn of a text that every calibrated case has and the outputs lack. Refuse a lost context."""
    tasks, warnings = judge.tasks(rubric).values(), _check_parts(golden, outputs)
    for name in SOURCE_FIELDS:
        shown = any(not task.prompt or task.shows(name) for task in tasks)
        if not (shown and all(getattr(case, name) for case in golden.cases)):
            continue
        lacking = sum(_lacks(output, name) for output in outputs)
        usual = f"Every case in {golden.name} has its {name}"
        if 0 < lacking < len(outputs):
            warnings.append(f"{usual}, and it is missing in {lacking:,} of these outputs.")
        elif lacking:
            problem = Advised(f"{usual}, and none of these outputs does.", _how_to_give(name))
            # Many criteria can do without the question, but none without what it checks against.
            if name == "context":
                raise InputError(problem)
            warnings.append(problem)
    return warnings


def _check_parts(golden: GoldenSet, outputs: Sequence[Case | Verdict]) -> list[str]:
    """Without the turns, a judge cannot see the faults that it was certified to catch."""
    notes: list[str] = []
    calibrated = [is_conversation(case.texts) for case in golden.cases]
    plain = sum(not is_conversation(output.texts) for output in outputs)
    usual = f"Every case in {golden.name} is a conversation"
    if all(calibrated) and 0 < plain == len(outputs):
        raise InputError(f"{usual}, and none of these outputs is. {_how_to_give('messages')}")
    if all(calibrated) and plain:
        notes.append(f"{usual}, unlike {plain:,} of these outputs.")
    if not any(calibrated) and plain < len(outputs):
        fact = f"No case in {golden.name} is a conversation, so the judge is untested on these."
        notes.append(Advised(fact, "Add some to the set, and label them."))
    if all(isinstance(case.context, Passages) for case in golden.cases) and any(
        type(output.context) is str for output in outputs
    ):
        fact = f"The cases in {golden.name} have numbered passages, unlike these outputs."
        notes.append(Advised(fact, _how_to_give("passages")))
    return notes


def _how_to_give(field: str) -> str:
    mapping = {field: "COLUMN"}
    how = either(terminal=option(columns=mapping), python=step("read_cases", columns=mapping))
    return f"Give {'it' if field in TEXT_FIELDS else f'their {field}'}, as with {how}."


def _lacks(output: Case | Verdict, field: str) -> bool:
    """Two conversations that differ from their first turn on have no input, and lack none."""
    text = getattr(output, field)
    return is_missing(text) and not isinstance(text, Transcript)


def empty_passes(run: Run, rubric: Rubric) -> list[str]:
    """An empty output breaks no rule, so a judge may well pass what a broken generator wrote."""
    warnings: list[str] = []
    for name, criterion in rubric.criteria.items():
        verdicts = run.by_criterion[name].values()
        if empty := [
            v.case for v in verdicts if v.score in criterion.passing and is_missing(v.output)
        ]:
            found = f"{name}: the judge passed {count(len(empty), 'empty output')} ({some(empty)})."
            warnings.append(Advised(found, "Check whatever wrote them."))
    return warnings


def _require_whole(run: Run, criteria: Iterable[str]) -> None:
    cases = {verdict.case for verdict in run.verdicts}
    for name in criteria:
        if not run.by_criterion[name]:
            raise InputError(f"There are no verdicts on {name}, and an empty run proves nothing.")
        if missing := sorted(cases - run.by_criterion[name].keys()):
            raise InputError(
                f"{count(len(missing), 'output')} with no verdict on {name}: {some(missing)}. "
                "Judge the outputs again."
            )
