"""What has changed since a certificate was written."""

from collections.abc import Iterator, Mapping
from functools import cache

from judgekit.certificates.certificate import Certificate, CriterionCertificate, case_hash
from judgekit.display import count, some
from judgekit.golden.consensus import Consensus
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.settings import Bars
from judgekit.judging.kinds.fitted import JUROR
from judgekit.judging.runs import TaskCard
from judgekit.measuring.raters import UNCLEAR_SHARE

# A new rater who has only begun is judged as if on this many cases.
_FEWEST_CHECKED = 20

# These are hashes, so their values would tell a reader nothing.
_HASHED_PARTS = {
    "criterion": "the criterion's wording or level order",
    "prompt": "the prompt",
    "extra": "the [extra] table",
    "code": "the judge's code",
    "second judge": "the cascade's second judge",
    "fit": "the fit",
}


def to_bars(certificate: Certificate, bars: Bars) -> Iterator[str]:
    """A bar that is newer than the certificate had its default value then."""
    certified = Bars().model_dump(mode="json") | certificate.bars
    for bar, value in bars.model_dump(mode="json", exclude={"max_age_days"}).items():
        if certified[bar] != value:
            yield f"The bar {bar} has changed from {certified[bar]} to {value}."


def to_judge(certified: CriterionCertificate, card: TaskCard) -> Iterator[str]:
    if card.matches(certified.fingerprint):
        return
    before, after = certified.parts, card.parts
    changed = [part for part in before | after if before.get(part) != after.get(part)]
    if "criterion" in changed and "prompt" in changed:
        changed.remove("prompt")  # The prompt quotes the criterion.
    for part in changed:
        if part in _HASHED_PARTS:
            yield f"{_HASHED_PARTS[part]} has changed."
        elif part.startswith(JUROR):
            yield f"the jury's {part.removeprefix(JUROR)} has changed."
        else:
            old, new = before.get(part, "unset"), after.get(part, "unset")
            yield f"{part} has changed from {old} to {new}."
    if not changed:
        yield "the judge's fingerprint has changed."


def to_evidence(
    golden: GoldenSet,
    name: str,
    certified: CriterionCertificate,
    consensus: Mapping[str, Consensus],
) -> Iterator[str]:
    labels_of, raters = cache(golden.labels), golden.raters()

    def relabelled(case: str) -> bool:
        if (standing := consensus.get(case)) is None:
            return True
        earlier = certified.votes_on(case)
        for rater, level in earlier.items():
            # A model's label is still in its file once a person's has taken its place.
            label = standing.votes.get(rater) or (
                rater in raters and labels_of(rater).get((case, name))
            )
            if not label or label.level != level:
                return True
        if standing.level is not None:
            return standing.level != certified.labels[case]
        # A new rater's dissent is weighed in `contested`, but a decision that has gone was a label.
        return set(earlier.values()) != {certified.labels[case]}

    changes: dict[str, list[str]] = {"removed": [], "edited": [], "labelled differently": []}
    for case, hashed in certified.cases.items():
        if case not in golden.by_id:
            changes["removed"].append(case)
        elif case_hash(golden.by_id[case]) != hashed:
            changes["edited"].append(case)
        elif relabelled(case):
            changes["labelled differently"].append(case)
    for change, cases in changes.items():
        if cases:
            yield f"{count(len(cases), 'case')} {change} since: {some(cases)}."


def contested(certified: CriterionCertificate, consensus: Mapping[str, Consensus]) -> list[str]:
    """Labels that new raters outvote or, once that makes the criterion unclear, dispute at all."""
    checked, disputed, outvoted = 0, [], []
    for case, label in certified.labels.items():
        standing = consensus.get(case)
        if standing is None or not (newcomers := standing.votes.keys() - certified.votes_on(case)):
            continue
        checked += 1
        against = {rater for rater, level in standing.levels.items() if level != label}
        if against & newcomers:
            disputed.append(case)
            if standing.level is None and len(against) > len(standing.votes) / 2:
                outvoted.append(case)
    return disputed if len(disputed) >= UNCLEAR_SHARE * max(checked, _FEWEST_CHECKED) else outvoted


def has_new_labels(certified: CriterionCertificate, consensus: Mapping[str, Consensus]) -> bool:
    return len(consensus) > certified.labelled or any(
        case not in certified.raters.get(rater, ())
        for case in certified.cases.keys() & consensus.keys()
        for rater in consensus[case].votes
    )
