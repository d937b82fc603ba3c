"""What probes have found. It stays with the judge's fingerprint, with or without the probes."""

from collections.abc import Iterator, Sequence

from judgekit.certificates.before_ledger import BeforeLedger
from judgekit.certificates.model_watch import same_models
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.ledger import LedgerRecord
from judgekit.judging.runs import TaskCard
from judgekit.measuring.bias_tests import PROBED_BIASES, Bias, BiasName, BiasTest
from judgekit.stats.intervals import Estimate


class Probed(LedgerRecord):
    """One run of the probes. `found` has the effects that it proved, by bias and by test."""

    kind = "probes"

    models: dict[str, list[str]]
    # A hash of the rewordings, and the number of cases scored. A certificate tells neither.
    wordings: str | None = None
    cases: int = 0
    found: dict[BiasName, dict[str, Estimate]]

    def is_retry_of(self, earlier: "Probed", max_age_days: int) -> bool:
        """Only another model version, other wordings or a renewal can overturn a finding."""
        return self.cases < earlier.cases or (
            same_models(earlier.models, self.models)
            and earlier.wordings in (None, self.wordings)
            and (self.time.date() - earlier.time.date()).days <= max_age_days
        )


class ProvenBiases:
    """The findings on one judge and criterion. `latest` is a run that is not yet stored."""

    def __init__(
        self,
        golden: GoldenSet,
        criterion: str,
        card: TaskCard,
        before: BeforeLedger,
        latest: Probed | None = None,
    ) -> None:
        self._golden = golden
        recorded = Probed.find(golden.path, criterion, card.fingerprint)
        known = [record.model_dump(exclude={"time"}) for record in recorded]
        # A renewal must be stored even where it found the same.
        if latest and recorded and not latest.is_retry_of(recorded[-1], golden.bars.max_age_days):
            known = []
        self._unrecorded = [] if recorded else list(_from_certificates(before, criterion, card))
        if latest and latest.model_dump(exclude={"time"}) not in known:
            self._unrecorded.append(latest)
        self._runs = [*recorded, *self._unrecorded]

    def tests(self, bias: BiasName) -> list[BiasTest]:
        """The strongest finding of each test that no later run has overturned."""
        bars, tests = self._golden.bars, dict[str, BiasTest]()
        for place, run in enumerate(self._runs):
            if not all(
                each.is_retry_of(run, bars.max_age_days) for each in self._runs[place + 1 :]
            ):
                continue
            for title, effect in run.found.get(bias, {}).items():
                test = BiasTest(
                    title, "probe", bars.max_bias, effect, detail=f"Probed on {run.time.date()}."
                )
                tests[title] = max(tests.get(title, test), test, key=lambda each: each.size)
        return list(tests.values())

    def biases(self) -> list[Bias]:
        return [Bias(name, tests) for name in PROBED_BIASES if (tests := self.tests(name))]

    def added_to(self, bias: BiasName, tests: Sequence[BiasTest]) -> list[BiasTest]:
        """A calibration's own tests, and the earlier findings that go beyond them."""
        found = {test.title: test.size for test in tests if test.finding == "found"}
        earlier = [test for test in self.tests(bias) if test.size > found.get(test.title, 0)]
        return [*(test for test in tests if test.effect or not earlier), *earlier]

    def remember(self) -> None:
        for record in self._unrecorded:
            record.save(self._golden.path)


def _from_certificates(before: BeforeLedger, criterion: str, card: TaskCard) -> Iterator[Probed]:
    for time, models, certified in before.certified(criterion, card):
        found = {
            bias: {
                test["test"]: Estimate(test["effect"], *test["ci"])
                for test in certified.bias[bias]["tests"]
                if (test["method"], test["finding"]) == ("probe", "found")
            }
            for bias in PROBED_BIASES
        }
        if any(found.values()):
            yield Probed(
                time=time, criterion=criterion, subject=card.fingerprint, models=models, found=found
            )
