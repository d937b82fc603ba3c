"""Drawing a spot check's sample: fresh outputs, with the certified judge's verdicts on them."""

import random
import secrets
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

import tomlkit

from judgekit.advice import option
from judgekit.cases import Case, listed
from judgekit.certificates.certificate import Certificate
from judgekit.certificates.check_results import MIN_READABLE, checks_folder
from judgekit.certificates.stored_checks import SampleDraw, SampleVerdict
from judgekit.conversations.stored import format_for
from judgekit.display import count
from judgekit.errors import InputError, JudgekitWarning, NoAnswerError
from judgekit.files import append_log, now, write_record, write_text
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.judge import Judge
from judgekit.judging.runs import Run
from judgekit.judging.verdicts import case_of
from judgekit.pipeline.coverage import (
    check_texts,
    expected_models,
    require_certified,
    require_same_model,
)


def draw_sample(
    golden: GoldenSet,
    judge: Judge,
    certificate: Certificate,
    outputs: Iterable[Case] | Run,
    earlier: Sequence[GoldenSet],
    size: int,
    seed: int | None,
) -> Path:
    """Write a sample of outputs that neither the set nor an `earlier` sample holds."""
    judged, card = outputs if isinstance(outputs, Run) else None, judge.card(golden.rubric)
    require_certified(certificate, card, (judged.judge if judged else card).criteria)
    if judged:
        _require_evidence(certificate, judged)
    cases = _scored_cases(outputs) if isinstance(outputs, Run) else listed(outputs)
    # Only texts that nobody has labelled are fresh evidence, and each only once.
    seen = {case.digest for each in (golden, *earlier) for case in each.cases}
    fresh = [case for digest, case in {c.digest: c for c in cases}.items() if digest not in seen]
    if len(fresh) < size:
        raise InputError(
            f"Only {len(fresh)} of the outputs are new, too few to draw {size}. The rest are in "
            f"the set or in an earlier check. Gate newer outputs, or lower {option('size')}."
        )
    # The ending keeps apart the checks that two clones of a set draw on one day.
    folder = checks_folder(golden, judge.name) / f"{now().date()}-{secrets.token_hex(3)}"
    drawn = random.Random(folder.name if seed is None else seed).sample(fresh, size)
    if judged is None:
        for note in check_texts(golden, judge, golden.rubric, cases):
            warnings.warn(note, JudgekitWarning, stacklevel=2)
        judged = judge.run(golden.rubric, drawn, expect_models=expected_models(certificate, judge))
    chosen = {case.id for case in drawn}
    _require_evidence(
        certificate, Run(judged.judge, [v for v in judged.verdicts if v.case in chosen])
    )
    _write_sample(folder, golden, certificate, judged, drawn, len(fresh))
    return folder


def _require_evidence(certificate: Certificate, run: Run) -> None:
    require_certified(certificate, run.judge, run.judge.criteria)
    require_same_model(certificate, run)
    for name, verdicts in run.by_criterion.items():
        problems = [verdict.problem for verdict in verdicts.values() if verdict.score is None]
        if len(verdicts) - len(problems) < MIN_READABLE * max(len(verdicts), 1):
            first = f" The first problem: {problems[0]}" if problems else ""
            raise NoAnswerError(
                f"{name}: {len(problems):,} of {count(len(verdicts), 'verdict')} could not be "
                "read, which leaves too few to check. No sample was kept, so mend the judge and "
                f"ask again.{first}"
            )


def _scored_cases(run: Run) -> list[Case]:
    scored = {verdict.case: verdict for verdict in run.verdicts if verdict.score is not None}
    return list(map(case_of, scored.values()))


def _write_sample(
    folder: Path,
    golden: GoldenSet,
    certificate: Certificate,
    run: Run,
    drawn: list[Case],
    population: int,
) -> None:
    # Outputs are often numbered anew each night, so the ids take the check's name.
    ids = {case.id: f"{run.judge.name}/{folder.name}/{case.id}" for case in drawn}
    verdicts = {
        name: {
            ids[case]: SampleVerdict(score=verdict.score, explanation=verdict.explanation)
            for case in ids
            if (verdict := by_case.get(case)) and verdict.score
        }
        for name, by_case in run.by_criterion.items()
    }
    rubric = golden.rubric.only(verdicts).model_dump(by_alias=True, exclude_none=True)
    needed = max(format_for(case.texts) for case in drawn)
    settings = {"format": needed, **rubric, "sampling": {"method": "random"}}
    write_text(folder / "golden.toml", tomlkit.dumps(settings))
    append_log(folder / "cases.jsonl", (c.model_copy(update={"id": ids[c.id]}) for c in drawn))
    # As the certificate spells them, which in one from an earlier release can differ from the run.
    fingerprints = {name: certificate.criteria[name].fingerprint for name in run.judge.criteria}
    scored = {verdict.case for verdict in run.verdicts if verdict.score is not None}
    draw = SampleDraw(
        time=now(),
        population=population,
        fingerprints=fingerprints,
        verdicts=verdicts,
        models=run.models,
        unscored=len({verdict.case for verdict in run.verdicts} - scored - ids.keys()),
    )
    write_record(folder / "drawn.json", draw)
