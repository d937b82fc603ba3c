"""What probes have found. It stays with the judge's fingerprint, with or without the probes.

It also counts against a judge that is made from that one, until the new judge is probed itself.
"""

from collections.abc import Iterator, Sequence

from judgekit.advice import step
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

    def supersedes(self, inherited: "Probed") -> bool:
        """Whether it put this judge to a test as hard as the one that another judge failed."""
        is_current = inherited.wordings in (None, self.wordings) or self.time >= inherited.time
        return is_current and self.cases >= inherited.cases


class TunedFrom(LedgerRecord):
    """The fingerprints that `tune` started from, where the new judge's card cannot tell them."""

    kind = "tuned"

    originals: list[str]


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
        released = _from_certificates(before, criterion, card.fingerprint, card.former_fingerprints)
        self._unrecorded = [] if recorded else list(released)
        if latest and latest.model_dump(exclude={"time"}) not in known:
            self._unrecorded.append(latest)
        own = [*recorded, *self._unrecorded]
        self._own = _standing(golden, own)
        self.inherited = [
            run
            for source in _sources(golden, criterion, card)
            for run in _standing(
                golden,
                Probed.find(golden.path, criterion, source)
                or list(_from_certificates(before, criterion, source)),
            )
            if any(run.found.values()) and not any(each.supersedes(run) for each in own)
        ]

    def is_inherited(self, bias: BiasName) -> bool:
        """Whether the bias was found only in a judge that this one is made from."""
        return bool(self.tests(bias)) and not any(run.found.get(bias) for run in self._own)

    def tests(self, bias: BiasName) -> list[BiasTest]:
        """The strongest finding of each test that no later run has overturned."""
        bars, tests = self._golden.bars, dict[str, BiasTest]()
        for run in (*self._own, *self.inherited):
            where = ", in a judge that this one is made from" if run in self.inherited else ""
            detail = f"Probed on {run.time.date()}{where}."
            for title, effect in run.found.get(bias, {}).items():
                test = BiasTest(title, "probe", bars.max_bias, effect, detail=detail)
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


def clearing_step(*, can_be_called: bool) -> str:
    """What to do about a bias that was found in a judge which this one is made from."""
    if can_be_called:
        return f"Run {step('certify')}, which probes this judge itself and can clear it."
    return (
        "judgekit cannot call this judge, so no probe can clear it. Tune again without the biased "
        "judge, or waive the bias with waive_bias in golden.toml."
    )


def _standing(golden: GoldenSet, runs: Sequence[Probed]) -> list[Probed]:
    """Of one judge's runs, those that no later one has overturned."""
    return [
        run
        for place, run in enumerate(runs)
        if all(each.is_retry_of(run, golden.bars.max_age_days) for each in runs[place + 1 :])
    ]


def _sources(golden: GoldenSet, criterion: str, card: TaskCard) -> list[str]:
    """The judges that this one reads, and all that it or they were tuned from."""
    found, waiting = set[str](), {card.fingerprint, *card.made_of}
    while waiting:
        found.add(subject := waiting.pop())
        for record in TunedFrom.find(golden.path, criterion, subject):
            waiting |= set(record.originals) - found
    return sorted(found - {card.fingerprint})


def _from_certificates(
    before: BeforeLedger, criterion: str, subject: str, former: Sequence[str] = ()
) -> Iterator[Probed]:
    for time, models, certified in before.certified(criterion, (subject, *former)):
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
                time=time, criterion=criterion, subject=subject, models=models, found=found
            )
