"""The statistics of a draw: cutting outputs into strata, and choosing among them by chance."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from hashlib import sha256
from math import sqrt
from typing import Any

from judgekit.advice import option
from judgekit.cases import Case
from judgekit.cuts import as_number
from judgekit.errors import InputError
from judgekit.importing.exports import Contents
from judgekit.importing.scores import metrics_in
from judgekit.judging.runs import Run, Verdict
from judgekit.rubric import Rubric, level_key
from judgekit.tables.table import is_missing

BANDS = 5
MAX_STRATA = 8
MIN_PER_STRATUM = 2
# A run that lacks more of a file's outputs than this was a run on something else.
MAX_UNJUDGED = 0.05

# For each output, a number or a word that says roughly how good it is.
Signal = Sequence[float | str]


def signal_in(contents: Contents, names: Sequence[str]) -> Signal:
    """What some columns, or an export's metrics, say of each row. Several are halved and joined."""
    signals = [list(map(_value, _cells(contents, name))) for name in names]
    if len(signals) == 1:
        return signals[0]
    return [", ".join(halves) for halves in zip(*(_banded(s, 2) for s in signals), strict=True)]


def signal_of(run: Run, cases: Sequence[Case], rubric: Rubric) -> Signal:
    """What a judge made of each case: its probability or its level, or the criteria it failed."""
    said: dict[tuple[str, ...], dict[str, Verdict]] = defaultdict(dict)
    for verdict in run.verdicts:
        said[tuple(verdict.texts.values())][verdict.criterion] = verdict
    verdicts = [said.get(tuple(case.texts.values()), {}) for case in cases]
    if (unjudged := verdicts.count({})) > MAX_UNJUDGED * len(cases):
        raise InputError(
            f"{run.judge.name} has no verdict on {unjudged:,} of these {len(cases):,} outputs. Run "
            f"it on this whole file, with the same {option('columns')} as here."
        )

    def signal(by_criterion: Mapping[str, Verdict]) -> float | str:
        if len(by_criterion) == 1:
            [only] = by_criterion.values()
            return (only.score or "") if only.probability is None else only.probability
        failed = (
            name
            for name, verdict in by_criterion.items()
            if name in rubric.criteria and verdict.score not in rubric[name].passing
        )
        return f"fails {', '.join(failed) or 'nothing'}" if by_criterion else ""

    return list(map(signal, verdicts))


def stratify(signal: Signal, most: int) -> list[str]:
    """Each output's stratum: its signal's value or band. The rarest values share one."""
    most = max(min(most, MAX_STRATA), 1)
    names = _banded(signal, min(most, BANDS))
    uses = Counter(names)
    kept = uses if len(uses) <= most else dict(uses.most_common(most - 1))
    return [(name or "blank") if name in kept else "other values" for name in names]


def allocate(sizes: Mapping[str, int], drawn: Mapping[str, int], more: int) -> Counter[str]:
    """Share out more labels, toward shares in proportion to the square roots of the sizes.

    That finds rare failures, and leaves the large strata enough to show what the judge misses.
    """
    added: Counter[str] = Counter()

    def claim(name: str) -> tuple[bool, bool, float]:
        has = drawn.get(name, 0) + added[name]
        return has < sizes[name], has < MIN_PER_STRATUM, sqrt(sizes[name]) / (has + 0.5)

    for _ in range(min(more, sum(sizes.values()) - sum(drawn.values()))):
        added[max(sizes, key=claim)] += 1
    return added


def random_order(cases: Sequence[Case], hashes: Sequence[str], seed: str) -> list[int]:
    """The places of `cases` in a random order, of which any start has each tag's due share.

    An output's luck depends on the hash of its texts. So two draws from nearly the same file
    choose nearly the same outputs, as far as their strata allow, and few labels go to waste.
    """
    uses, copies = Counter(tag for case in cases for tag in case.tags), Counter[str]()
    by_tag: dict[str, list[tuple[float, int]]] = defaultdict(list)
    for place, (case, hashed) in enumerate(zip(cases, hashes, strict=True)):
        copies[hashed] += 1
        rarest = min(case.tags, key=lambda tag: (uses[tag], tag)) if case.tags else ""
        by_tag[rarest].append((_luck(f"{seed}/{hashed}/{copies[hashed]}"), place))
    positions = [0.0] * len(cases)
    for members in by_tag.values():
        members.sort()
        start = _luck(str(members[0][0]))
        for rank, (_, place) in enumerate(members):
            positions[place] = (rank + start) / len(members)
    return sorted(range(len(cases)), key=positions.__getitem__)


def _luck(text: str) -> float:
    """A number from 0 to 1 that is always the same for a text, and otherwise as good as random."""
    return int.from_bytes(sha256(text.encode()).digest()[:8]) / 2**64


def _cells(contents: Contents, name: str) -> list[Any]:
    if name not in metrics_in(contents):
        return contents.table.column(name)
    grades = ((g for g in item.grades if g.metric == name) for item in contents.items)
    return [next((grade.value for grade in each if not grade.problem), None) for each in grades]


def _value(cell: Any) -> float | str:
    if (number := as_number(cell)) is not None:
        return number
    return "" if is_missing(cell) else level_key(cell)


def _banded(values: Signal, bands: int) -> list[str]:
    """Cut numbers into bands of equal width, so that a thin tail of bad outputs gets its own."""
    numbers = {value for value in values if not isinstance(value, str)}
    named = {number: f"{number:g}" for number in numbers} if len(numbers) <= bands else {}
    if len(numbers) > bands:
        low = min(numbers)
        width = max(numbers) / bands - low / bands
        names = [f"{low + band * width:g} to {low + (band + 1) * width:g}" for band in range(bands)]
        named = {n: names[min(int(n / width - low / width), bands - 1)] for n in numbers}
    return [value if isinstance(value, str) else named[value] for value in values]
