"""A run's pass rate, corrected for the errors that the judge's certificate records."""

from judgekit.advice import step
from judgekit.certificates.certificate import (
    Certificate,
    CriterionCertificate,
    same_judge_on,
    unknown_weights,
)
from judgekit.copies import clusters
from judgekit.errors import CertificateError
from judgekit.files import digest
from judgekit.golden.draw_files import outputs_hash
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.runs import Run
from judgekit.judging.verdicts import Verdict
from judgekit.measuring.pass_rates import (
    LabelCounts,
    PassRate,
    corrected_rate,
    pass_table,
    raw_rate,
)
from judgekit.stats.agreement import confusion
from judgekit.stats.groups import effective_groups, group_codes


def pass_rate(golden: GoldenSet, run: Run, criterion: str) -> PassRate:
    """A run's raw pass rate, and the rate corrected for the judge's errors.

    Args:
        golden: The set on which the judge was calibrated, to any grade.
        run: The judge's verdicts on the outputs to be measured.
        criterion: The criterion's name.
    """
    certificate = Certificate.find(golden, run.judge.name)
    name = golden.rubric[criterion].name
    if not (certificate and name in same_judge_on(run.judge, certificate.criteria)):
        raise CertificateError(
            f"{run.judge.name}'s errors on {name} are unknown. Run {step('certify')}."
        )
    rate = certified_rate(golden, certificate, name, list(run.by_criterion[name].values()))
    if advice := unknown_weights(golden, certificate):
        return rate.model_copy(update={"note": f"{rate.note} {advice}"})
    return rate


def certified_rate(
    golden: GoldenSet, certificate: Certificate, name: str, verdicts: list[Verdict]
) -> PassRate:
    certified, groups = certificate.criteria[name], clusters(verdicts)
    passed = [verdict.score in certified.passing for verdict in verdicts]
    effect = certified.design_effect or _worst_effect(golden, certified)
    if strata := certified.strata:
        # Labels that were drawn from these very outputs allow the sharper estimators.
        hashed = outputs_hash(verdict.texts for verdict in verdicts)
        own = [each for each in strata if each.outputs_hash == hashed]
        labels = LabelCounts.by_stratum(own or strata, len(certified.passing), effect)
        return corrected_rate(passed, groups, labels, among_them=bool(own), sampled=bool(own))

    if unknown_weights(golden, certificate):
        note = "No correction can be made, as the set's draw recorded no weights."
        return raw_rate(passed, groups).model_copy(update={"note": note})
    table = pass_table(certified.confusion, len(certified.passing))
    places = _places(golden, certified, verdicts) if certificate.sampling == "random" else None
    if places:
        people = [certified.labels[case] in certified.passing for case in places]
        table = confusion(people, [passed[place] for place in places.values()], 2)
    labels = LabelCounts(table[None], effect=effect)
    return corrected_rate(passed, groups, labels, among_them=bool(places), sampled=bool(places))


def _places(
    golden: GoldenSet, certified: CriterionCertificate, verdicts: list[Verdict]
) -> dict[str, int] | None:
    """Where each labelled case is among the verdicts, if they look like its random draw's file."""
    if golden.settings.sampling.population not in (None, len(verdicts)):
        return None
    places = {digest(verdict.texts): place for place, verdict in enumerate(verdicts)}
    texts = {case.id: digest(case.texts) for case in golden.cases if case.id in certified.labels}
    found = {case: places[hashed] for case, hashed in texts.items() if hashed in places}
    return found if len(found) == len(certified.labels) else None


def _worst_effect(golden: GoldenSet, certified: CriterionCertificate) -> float:
    """For a certificate that does not say how alike the cases of a group are."""
    cases = [golden.by_id[case] for case in certified.labels if case in golden.by_id]
    groups = clusters(cases)
    return len(cases) / effective_groups(group_codes(groups, len(cases))) if groups else 1
