"""Noticing another model behind the same name. It loads no statistics, so `run` stays quick."""

import warnings
from pathlib import Path

from judgekit import workspace
from judgekit.errors import JudgekitWarning
from judgekit.files import FORMAT, Format, Record, read_record
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.runs import Run


class CertifiedModels(Record):
    """The head of a certificate."""

    format: Format = FORMAT
    judge: str
    model: str
    reported_models: list[str]

    def strangers(self, run: Run) -> list[str]:
        """The models that answered in a run, and did not when the judge was certified."""
        answered = {model for models in run.models.values() for model in models}
        return sorted(answered.difference(self.reported_models)) if self.reported_models else []


def certificate_path(golden: GoldenSet, judge_name: str) -> Path:
    return golden.path / "certificates" / f"{workspace.file_name(judge_name, 'judge')}.json"


def warn_of_model_change(golden: GoldenSet, run: Run) -> None:
    path = certificate_path(golden, run.judge.name)
    certified = read_record(CertifiedModels, path) if path.exists() else None
    if certified and certified.model == run.judge.model and (new := certified.strangers(run)):
        warnings.warn(
            f"{certified.model} now answers as {', '.join(new)}; when it was certified, it was "
            f"{', '.join(certified.reported_models)}.",
            JudgekitWarning,
            stacklevel=2,
        )
