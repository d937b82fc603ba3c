"""Noticing another model behind the same name. It loads no statistics, so `run` stays quick."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

from judgekit import workspace
from judgekit.errors import JudgekitWarning
from judgekit.files import FORMAT, Format, Record, read_record
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.runs import Run


class CertifiedModels(Record):
    """The part of a certificate that names the judge and its models."""

    format: Format = FORMAT
    judge: str
    model: str
    # The models that really answered, by the model that was asked for.
    reported_models: dict[str, list[str]]

    def model_change(self, run: Run) -> str | None:
        """A sentence on which model answers now, if it is not the certified one.

        Args:
            run: The judge's latest verdicts.
        """
        return changed_model(self, run.models)


def changed_model(certificate: CertifiedModels, answered: Mapping[str, list[str]]) -> str | None:
    for asked, models in answered.items():
        certified = certificate.reported_models.get(asked)
        if certified and (new := [model for model in models if model not in certified]):
            return (
                f"{asked} now answers as {', '.join(new)}; when it was certified, it was "
                f"{', '.join(certified)}."
            )
    return None


def same_models(one: Mapping[str, Sequence[str]], other: Mapping[str, Sequence[str]]) -> bool:
    """Whether two runs may be from one model version. One that is not reported may be."""
    both = (asked for asked in one.keys() & other.keys() if one[asked] and other[asked])
    return all(set(one[asked]) & set(other[asked]) for asked in both)


def certificate_path(golden: GoldenSet, judge_name: str) -> Path:
    return golden.path / "certificates" / f"{workspace.file_name(judge_name, 'judge')}.json"


def warn_of_model_change(golden: GoldenSet, run: Run) -> None:
    path = certificate_path(golden, run.judge.name)
    certified = read_record(CertifiedModels, path) if path.exists() else None
    if certified and (change := certified.model_change(run)):
        warnings.warn(change, JudgekitWarning, stacklevel=2)
