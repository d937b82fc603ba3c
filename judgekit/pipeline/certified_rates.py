"""A run's pass rate, corrected for the errors that the judge's certificate records."""

from dataclasses import replace
from itertools import product

from judgekit.advice import step
from judgekit.cases import texts_digest
from judgekit.certificates.certificate import (
    Certificate,
    CriterionCertificate,
    same_judge_on,
    unknown_weights,
)
from judgekit.copies import clusters
from judgekit.display import count
from judgekit.errors import CertificateError
from judgekit.files import digest
from judgekit.golden.draw_files import outputs_hash
from judgekit.golden.draws import Origin
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.runs import Run
from judgekit.judging.verdicts import Verdict
from judgekit.measuring.pass_rates import (
    LabelCounts,
    PassRate,
    corrected_rate,
    pass_table,
    raw_rate,
    spanning,
)
from judgekit.pipeline.disputes import disputes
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
    settle = f"Settle them with {step('settle')}, and calibrate again." if rate.disputed else None
    if advice := unknown_weights(golden, certificate) or settle:
        return rate.model_copy(update={"note": f"{rate.note} {advice}"})
    return rate


def certified_rate(
    golden: GoldenSet, certificate: Certificate, name: str, verdicts: list[Verdict]
) -> PassRate:
    certified, groups = certificate.criteria[name], clusters(verdicts)
    passed = [verdict.score in certified.passing for verdict in verdicts]
    effect = certified.design_effect or _worst_effect(golden, certified)
    disputed = disputes(golden, certified, name)
    if strata := certified.strata:
        # Labels that were drawn from these very outputs allow the sharper estimators.
        hashed = outputs_hash(verdict.texts for verdict in verdicts)
        own = [each for each in strata if each.outputs_hash == hashed]
        labels = LabelCounts.by_stratum(own or strata, len(certified.passing), effect)
        is_sample = bool(own)
        codes = {(each.outputs_hash, each.name): code for code, each in enumerate(own or strata)}
        table_of = {
            case: codes[draw.outputs_hash, stratum.name]
            for draw, stratum in Origin.of(golden).strata
            if (draw.outputs_hash, stratum.name) in codes
            for case in disputed.keys() & stratum.cases
        }
    elif unknown_weights(golden, certificate):
        note = "No correction can be made, as the set's draw recorded no weights."
        return raw_rate(passed, groups).model_copy(update={"note": note})
    else:
        table = pass_table(certified.confusion, len(certified.passing))
        places = _places(golden, certified, verdicts) if certificate.sampling == "random" else None
        if places:
            people = [certified.labels[case] in certified.passing for case in places]
            table = confusion(people, [passed[place] for place in places.values()], 2)
        labels, is_sample = LabelCounts(table[None], effect=effect), bool(places)
        table_of = dict.fromkeys(disputed, 0)

    def corrected(labels: LabelCounts) -> PassRate:
        return corrected_rate(passed, groups, labels, among_them=is_sample, sampled=is_sample)

    if not table_of:
        return corrected(labels)
    said = {texts_digest(each.texts): ok for each, ok in zip(verdicts, passed, strict=True)}
    # The certificate has no verdict on a disputed case, so unless this run has, that is open too.
    outcomes = []
    for settle, guess in product((min, max), (False, True)):
        tables = labels.tables.copy()
        for case, code in table_of.items():
            verdict = said.get(golden.by_id[case].digest, guess)
            tables[code, int(settle(disputed[case])), int(verdict)] += 1
        outcomes.append(corrected(replace(labels, tables=tables)))
    return _spanning(outcomes, len(table_of))


def _spanning(outcomes: list[PassRate], disputed: int) -> PassRate:
    rate, corrected = outcomes[0], spanning([each.corrected for each in outcomes])
    cases = count(disputed, "case")
    note = f"{rate.note} It allows for any outcome of {cases} on which the raters disagreed."
    if corrected is None:
        note = f"No correction can be made that holds for any outcome of {cases} in dispute."
    labels_only = spanning([each.labels_only for each in outcomes])
    return rate.model_copy(
        update={
            "corrected": corrected,
            "labels_only": labels_only,
            "note": note,
            "disputed": disputed,
        }
    )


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
