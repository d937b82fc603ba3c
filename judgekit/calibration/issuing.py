"""From a calibration's results to the certificate that records them."""

import datetime
from collections import defaultdict
from collections.abc import Mapping, Sequence

from judgekit.advice import facts
from judgekit.calibration.criterion import CriterionCalibration
from judgekit.certificates.certificate import (
    Certificate,
    CriterionCertificate,
    case_hash,
    set_hash,
)
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.runs import Run


def issue(
    golden: GoldenSet,
    run: Run,
    results: Mapping[str, CriterionCalibration],
    date: datetime.date,
    cleared_checks: Sequence[str],
) -> Certificate:
    return Certificate(
        judge=run.judge.name,
        model=run.judge.model,
        reported_models=run.models,
        date=date,
        set=golden.name,
        set_version=golden.settings.version,
        set_size=len(golden.cases),
        set_hash=set_hash(golden),
        sampling=golden.settings.sampling.method,
        bars=golden.bars.model_dump(mode="json"),
        cleared_checks=sorted(cleared_checks),
        in_ledger=True,
        criteria={name: _certified(each) for name, each in results.items()},
    )


def _certified(result: CriterionCalibration) -> CriterionCertificate:
    raters: dict[str, dict[str, str]] = defaultdict(dict)
    for row in result.counted:
        for rater, label in row.consensus.votes.items():
            raters[rater][row.case.id] = label.level
    return CriterionCertificate(
        **result.to_dict() | {"warnings": facts(result.grade.warnings)},
        fingerprint=result.card.fingerprint,
        former_fingerprints=result.card.former_fingerprints,
        parts=result.card.parts,
        passing=list(result.criterion.passing),
        cases={row.case.id: case_hash(row.case) for row in result.counted},
        labels={row.case.id: row.human for row in result.counted},
        raters=raters,
        labelled=result.labelled,
    )
