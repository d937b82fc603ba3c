"""A run's pass rate, corrected for the errors that the judge's certificate records."""

from judgekit.errors import CertificateError
from judgekit.files import digest
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.runs import Run
from judgekit.judging.verdicts import Verdict
from judgekit.trust.certificate import Certificate
from judgekit.trust.rates import PassRate, corrected_rate, raw_rate


def pass_rate(golden: GoldenSet, run: Run, criterion: str) -> PassRate:
    """A run's raw and corrected pass rate. The judge must be calibrated, to any grade."""
    certificate = Certificate.find(golden, run.judge.name)
    certified = certificate.criteria.get(criterion) if certificate else None
    card = run.judge.criteria.get(golden.rubric[criterion].name)
    if not (certificate and certified and card and certified.fingerprint == card.fingerprint):
        raise CertificateError(f"{run.judge.name}'s errors on {criterion} are unknown. Certify it.")
    return certified_rate(
        golden, certificate, criterion, list(run.by_criterion[criterion].values())
    )


def certified_rate(
    golden: GoldenSet, certificate: Certificate, name: str, verdicts: list[Verdict]
) -> PassRate:
    certified = certificate.criteria[name]
    passed = [verdict.score in certified.passing for verdict in verdicts]
    rate, drawn = raw_rate(passed, verdict_groups(verdicts)), certificate.sampling

    # Labels that were drawn from these very outputs allow the sharper estimators.
    same_size = golden.settings.sampling.population in (None, len(verdicts))
    if drawn in ("random", "by_verdict") and same_size:
        places = {digest(verdict.texts): place for place, verdict in enumerate(verdicts)}
        labelled = {
            case: places.get(digest(golden.by_id[case].texts) if case in golden.by_id else "")
            for case in certified.labels
        }
        rows = {case: place for case, place in labelled.items() if place is not None}
        if len(rows) == len(labelled):
            taken = set(rows.values())
            return corrected_rate(
                rate,
                "random" if drawn == "random" else "by_verdict",
                [certified.labels[case] in certified.passing for case in rows],
                [passed[place] for place in rows.values()],
                [verdict for place, verdict in enumerate(passed) if place not in taken],
            )
    if drawn == "by_verdict":
        note = "No correction can be made: labels drawn by verdict hold only for their own outputs."
        return rate.model_copy(update={"note": note})

    human, judge = [], []
    for label, row in zip(certified.levels, certified.confusion, strict=True):
        for score, cases in zip(certified.levels, row, strict=True):
            human += [label in certified.passing] * cases
            judge += [score in certified.passing] * cases
    return corrected_rate(rate, "curated", human, judge, passed)


def verdict_groups(verdicts: list[Verdict]) -> list[str] | None:
    if not any(verdict.group for verdict in verdicts):
        return None
    return [f"group:{v.group}" if v.group else f"case:{v.case}" for v in verdicts]
