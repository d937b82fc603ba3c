"""The judge's raw pass rate, and the rate that people would find."""

from collections.abc import Sequence
from typing import Any, Literal

from judgekit.display import percent
from judgekit.files import Record
from judgekit.stats import rates
from judgekit.stats.intervals import Estimate, proportion
from judgekit.trust.agreement import figure

Drawn = Literal["random", "by_verdict", "curated"]

_ESTIMATORS = {
    "random": ("ppi++", rates.prediction_powered),
    "by_verdict": ("stratified", rates.stratified),
    "curated": ("rogan_gladen", rates.rogan_gladen),
}
_ASSUMPTIONS: dict[Drawn, str] = {
    "random": "This assumes that the labelled cases are a random sample of these outputs.",
    "by_verdict": "This assumes that the labelled cases were drawn at random within each verdict.",
    "curated": "This assumes that the judge errs here as it did on the labelled cases.",
}
_REFUSALS: dict[Drawn, str] = {
    "random": "No correction can be made without labels.",
    "by_verdict": "No correction can be made: it needs labels on both passed and failed cases.",
    "curated": "No correction can be made: on the labelled cases, the judge is too near chance.",
}


class PassRate(Record):
    """In `raw`, an unscored case counts as not passed."""

    n: int
    raw: Estimate
    corrected: Estimate | None = None
    estimator: str | None = None
    note: str = ""

    @property
    def sentence(self) -> str:
        raw = f"The judge passes {percent(self.raw)} of {self.n:,}."
        if self.corrected is None:
            return f"{raw} {self.note}"
        corrected = percent(self.corrected)
        return f"{raw} Corrected for its errors, people would pass {corrected}. {self.note}"

    def to_dict(self) -> dict[str, Any]:
        return {
            **figure("pass_rate", self.raw),
            **figure("corrected_pass_rate", self.corrected),
            "estimator": self.estimator,
        }


def raw_rate(passed: Sequence[bool], groups: Sequence[str] | None = None) -> PassRate:
    raw = proportion(passed, groups=groups)
    assert raw is not None, "a rate needs at least one case"
    return PassRate(n=len(passed), raw=raw)


def corrected_rate(
    rate: PassRate,
    drawn: Drawn,
    human: Sequence[bool],
    judge: Sequence[bool],
    judge_unlabelled: Sequence[bool],
) -> PassRate:
    """Correct a raw rate with the estimator that is valid for how the labels were drawn."""
    name, estimator = _ESTIMATORS[drawn]
    corrected = estimator(human, judge, judge_unlabelled)
    note = _ASSUMPTIONS[drawn] if corrected else _REFUSALS[drawn]
    return rate.model_copy(update={"corrected": corrected, "estimator": name, "note": note})
