"""The table: a row per case and criterion, with people's level and the judge's.

Figures, grades, biases and plots are functions of it. It holds no texts. Its columns:

    case, criterion    What the row is about.
    human, judge       The two levels, as categoricals. Either may be missing.
    score              The judge's number behind its level, if it gave one.
    status             "counted", or why not. See `STATUSES`.
    votes, source      Each rater's level, and whether a "human" or a "model" gave the label.
    cluster, original  Equal for cases that share a source or a text, and for copies of a text.
    stratum            The part of a draw that the case came from, if it was drawn.
    stratum_size       How many outputs that part holds.
    draw, population   That draw's id, and the outputs that it was drawn from, in words.
    outputs_hash       The hash of those outputs.
    drawn_with         The draw's source, by, seed and size, with which it can be repeated.
    weight             How many outputs the row stands for in the figures.
    tags, failure, words, generator, held_out    For slices and biases.

pandas is imported only where a table is made, so that reading a certificate does without it.
"""

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from judgekit.cases import Case, word_count
from judgekit.conversations.judged import Scope, judged_words
from judgekit.copies import cluster_names, originals
from judgekit.display import count
from judgekit.errors import InputError
from judgekit.golden.draws import Origin
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.labels import Consensus
from judgekit.golden.settings import GradeOn
from judgekit.judging.runs import Run, TaskCard
from judgekit.modes import PAIR_LEVELS, SIDES
from judgekit.rubric import Criterion, level_key
from judgekit.stats.agreement import Ratings
from judgekit.stats.strata import Strata

if TYPE_CHECKING:
    import pandas as pd

Frame: TypeAlias = "pd.DataFrame"
Column: TypeAlias = "pd.Series[Any]"
Mask: TypeAlias = NDArray[np.bool_]

# A row with both levels is in the figures, so changing a label or deleting a case gains nothing.
# A row that lacks one is open, and `held_against` fills it in. A case that raters have not
# reached is pending, and stands aside like one that the judge was tuned on.
STATUSES = (
    "counted",
    "not_blind",
    "deleted",
    "skipped",
    "disputed",
    "unscored",
    "pending",
    "tuned",
)
_DEFAULTS: dict[str, Any] = {
    "case": None,
    "criterion": None,
    "human": None,
    "judge": None,
    "score": np.nan,
    "status": None,
    "votes": None,
    "source": None,
    "cluster": None,
    "original": None,
    "stratum": None,
    "stratum_size": np.nan,
    "draw": None,
    "population": None,
    "outputs_hash": None,
    "drawn_with": None,
    "weight": 0.0,
    "tags": None,
    "failure": None,
    "words": np.nan,
    "generator": None,
    "held_out": False,
}
# A case of any draw weighs at least this share of a case of the heaviest one, on average.
LIGHTEST_DRAW = 0.5
# How the id of a case starts that joined the set from a spot check.
_SPOT_CHECK = re.compile(r"[^/]+/\d{4}-\d\d-\d\d[^/]*/|")


@dataclass(frozen=True)
class Scale:
    """Levels, and which of them pass. Unless `ordered`, higher does not mean better."""

    levels: tuple[str, ...]
    passing: tuple[str, ...] = ()
    ordered: bool = True

    @classmethod
    def of(cls, criterion: Criterion) -> Self:
        return cls(tuple(criterion.levels), criterion.passing, criterion.ordered)

    @property
    def line(self) -> int:
        """The rank of the lowest level that passes."""
        return len(self.levels) - len(self.passing)

    @property
    def compares(self) -> bool:
        """Whether the levels are those of a pair."""
        return list(map(level_key, self.levels)) == list(PAIR_LEVELS)

    def merges(self, grade_on: GradeOn) -> bool:
        """Whether this way of grading merges several levels into fail and pass."""
        return grade_on == "pass" and bool(self.passing) and len(self.levels) > 2

    def ranks(self, grade_on: GradeOn) -> tuple[dict[str, int], int]:
        """Each level's number under this way of grading, and how many numbers there are."""
        if self.merges(grade_on):
            return {level: int(level in self.passing) for level in self.levels}, 2
        return {level: rank for rank, level in enumerate(self.levels)}, len(self.levels)

    def furthest(self, level: str | None, among: Iterable[str] = ()) -> str:
        """The level that agrees least with `level`, of all or `among` some."""
        rank = len(self.levels) - 1 if level is None else self.levels.index(level)

        def distance(other: str) -> tuple[bool, int]:
            place = self.levels.index(other)
            return (place >= self.line) != (rank >= self.line), abs(place - rank)

        return max(list(among) or self.levels, key=distance)


def make_table(scale: Scale, columns: "Mapping[str, Any] | Sequence[Mapping[str, Any]]") -> Frame:
    """A table from the columns, or rows, that are known. The weights follow from those."""
    import pandas as pd

    table = pd.DataFrame(columns, dtype=object)
    lacking = {name: value for name, value in _DEFAULTS.items() if name not in table}
    table = table.assign(**lacking)[list(dict.fromkeys([*_DEFAULTS, *table.columns]))]
    levels = pd.CategoricalDtype(list(scale.levels), ordered=scale.ordered)
    numbers = dict.fromkeys(("score", "stratum_size", "words"), float)
    kinds = {"human": levels, "judge": levels, "status": pd.CategoricalDtype(list(STATUSES))}
    table["held_out"] = table.held_out.eq(True)
    return _weighed(table.astype(numbers | kinds))


def set_table(
    golden: GoldenSet,
    run: Run,
    criterion: Criterion,
    consensus: Mapping[str, Consensus] | None = None,
    *,
    levels: Mapping[str, str | None] | None = None,
    tuned: Collection[str] | None = None,
    first_labels: Mapping[str, str | None] | None = None,
    deleted: Mapping[str, tuple[str | None, str | None]] | None = None,
) -> Frame:
    """One criterion's table, with a row for every case that the set holds or should hold.

    Args:
        golden: The set.
        run: The judge's verdicts on its cases.
        criterion: One of its criteria.
        consensus: That criterion's part of `golden.consensus()`, if it is at hand.
        levels: By case, levels to take in place of the verdicts', such as those out of fold.
        tuned: The cases that must not count. By default, those that the judge learned from,
            with their groups and copies.
        first_labels: For cases whose label was changed or removed after a verdict was seen, the
            label that was given blind.
        deleted: For cases that have left the set, people's level and the judge's, if known.
    """
    name, scale, card = criterion.name, Scale.of(criterion), run.judge.criteria[criterion.name]
    if card.parts["criterion"] != criterion.digest:
        raise InputError(f"{name} was edited after these verdicts. Run the judge again.")
    consensus = golden.consensus()[name] if consensus is None else consensus
    if tuned is None:
        unseen = unrelated_cases(golden.cases, learned_cases(golden, card))
        tuned = golden.by_id.keys() - {case.id for case in unseen}
    first_labels = {
        **{case: each.former for case, each in consensus.items() if each.former},
        **(first_labels or {}),
    }
    drawn, verdicts, rows = _drawn(golden.origin), run.by_criterion[name], []
    reached, tuned = _reached(golden, consensus, first_labels), set(tuned)
    cases = zip(golden.cases, cluster_names(golden.cases), originals(golden.cases), strict=True)
    for case, cluster, original in cases:
        standing, verdict = consensus.get(case.id), verdicts.get(case.id)
        if verdict and verdict.texts != case.texts:
            if standing:
                raise InputError(
                    f"Case {case.id!r} was edited after its verdict. Run the judge again."
                )
            verdict = None
        human = standing.level if standing else None
        judge = (levels or {}).get(case.id, verdict.score if verdict else None)
        if case.id in first_labels:
            first = first_labels[case.id]
            human = first and scale.furthest(judge, filter(None, (first, human)))
        exceptions = {
            "tuned": case.id in tuned,
            "pending": case.id not in reached or bool(run.sampled_from and not verdict),
            "not_blind": case.id in first_labels,
            "skipped": standing is None,
            "disputed": human is None,
            "unscored": judge is None,
        }
        rows.append(
            {
                **_facts(case, criterion.judges),
                **drawn.get(case.id, {}),
                "human": human,
                "judge": judge,
                "score": verdict and verdict.probability,
                "status": next(filter(exceptions.get, exceptions), "counted"),
                "votes": standing.levels if standing else {},
                "source": standing and standing.source,
                "cluster": cluster,
                "original": golden.cases[original].id,
                "held_out": case.id not in golden.visible,
            }
        )
    gone = {**dict.fromkeys(drawn, (None, None)), **(deleted or {})}
    rows += [
        dict.fromkeys(("case", "cluster", "original"), case)
        | {"human": human, "judge": judge, "status": "deleted", "votes": {}, "tags": ()}
        | drawn.get(case, {})
        for case, (human, judge) in gone.items()
        if case not in golden.by_id
    ]
    return make_table(scale, rows).assign(criterion=name)


def combine(tables: Iterable[Frame]) -> Frame:
    """Several criteria's tables as one. Each criterion's levels keep their order if they can."""
    import pandas as pd

    parts = list(tables)
    levels = dict.fromkeys(level for part in parts for level in part.human.cat.categories)
    kind = pd.CategoricalDtype(list(levels), all(part.human.cat.ordered for part in parts))
    recoded = [part.astype({"human": object, "judge": object}) for part in parts]
    return pd.concat(recoded, ignore_index=True).astype({"human": kind, "judge": kind})


def with_judge(table: Frame, levels: Mapping[str, str | None]) -> Frame:
    """The same table with other levels from the judge, for the cases that `levels` names."""
    judge = table.judge.astype(object).mask(table.case.isin(list(levels)), table.case.map(levels))
    status = table.status.mask(table.status == "unscored", "counted")
    status = status.mask((status == "counted") & judge.isna(), "unscored")
    return _weighed(table.assign(judge=judge.astype(table.judge.dtype), status=status))


def counted(table: Frame) -> Frame:
    """The cases that have both levels and count, without any that have left the set."""
    return table[is_closed(table) & (table.status != "deleted")]


def is_closed(table: Frame) -> Mask:
    """Which rows count and have both levels."""
    return is_due(table) & (_codes(table.human) >= 0) & (_codes(table.judge) >= 0)


def is_due(table: Frame) -> Mask:
    """Which rows should have both levels."""
    return _codes(table.status) < STATUSES.index("pending")


def in_sample(table: Frame) -> Mask:
    """Which rows the figures are about: in a drawn set, only those that were drawn."""
    drawn = table.stratum.notna().to_numpy()
    return drawn if drawn.any() else ~drawn


def held_against(table: Frame, scale: Scale) -> Frame:
    """The table with each open row filled in as badly for the judge as it could turn out."""
    human, judge = (values(table[name]) for name in ("human", "judge"))
    status, votes = table.status.tolist(), table.votes.tolist()
    for row in np.flatnonzero(is_due(table) & ~is_closed(table)):
        possible = votes[row].values() if status[row] == "disputed" else ()
        human[row] = human[row] or scale.furthest(judge[row], possible)
        judge[row] = judge[row] or scale.furthest(human[row])
    kinds = {"human": table.human.dtype, "judge": table.judge.dtype}
    return _weighed(table.assign(human=human, judge=judge).astype(kinds))


def ratings(table: Frame, scale: Scale) -> Ratings:
    """The rows that the figures rest on, as arrays."""
    rows = table[is_closed(table) & in_sample(table)]
    human, judge = ranks(rows.human, scale), ranks(rows.judge, scale)
    return Ratings(human, judge, len(scale.levels), clusters_of(rows), strata_of(rows, table))


def values(column: Column) -> list[Any]:
    """A column as a list, with None for what is missing."""
    return list(column.astype(object).where(column.notna(), None))


def ranks(column: Column, scale: Scale) -> NDArray[np.intp]:
    """A column of levels as their places on the scale, with -1 for a missing one."""
    known = column.cat.categories
    places = [scale.levels.index(level) if level in scale.levels else -1 for level in known]
    return np.array([*places, -1], dtype=np.intp)[_codes(column)]


def directions(table: Frame, scale: Scale) -> Column:
    """How the judge's level lies to people's. It is missing for a row without a label."""
    human, judge = ranks(table.human, scale), ranks(table.judge, scale)
    tests = {
        "unscored": judge < 0,
        "agrees": judge == human,
        "differs": np.full(len(table), not scale.ordered),
        "lenient": judge > human,
    }
    found = np.select(list(tests.values()), list(tests), "harsh")
    return table.assign(direction=found).direction.where(human >= 0)


def clusters_of(rows: Frame) -> NDArray[np.intp] | None:
    """A number for each row's cluster, or None if every row stands alone."""
    codes, names = rows.cluster.factorize()
    return None if len(names) in (0, len(rows)) else codes


def strata_of(rows: Frame, table: Frame) -> Strata | None:
    """The strata of some drawn rows, among all those of their table. None if it was not drawn."""
    if table.stratum.isna().all():
        return None
    sizes = strata(table).pooled_size
    return Strata(
        sizes.index.get_indexer(rows.set_index("stratum").index), sizes.to_numpy(dtype=np.intp)
    )


def strata(table: Frame) -> Frame:
    """A row for each stratum, under its name. `pooled_size` is its weight among all the draws.

    That is its number of outputs, unless a far larger file would then drown out its own.
    """
    firsts = table[table.stratum.notna() & ~table.stratum.duplicated()]
    found = firsts[["stratum", "stratum_size", "draw", "outputs_hash"]].set_index("stratum")
    if found.draw.nunique() < 2:
        return found.assign(pooled_size=found.stratum_size)
    per_case = found.groupby("draw").stratum_size.sum() / table.draw.value_counts()
    raised = (LIGHTEST_DRAW * per_case.max() / per_case).clip(lower=1)
    return found.assign(pooled_size=(found.stratum_size * found.draw.map(raised)).round())


def learned_cases(golden: GoldenSet, card: TaskCard) -> list[Case]:
    return [golden.by_id[case] for case in card.learned_from if case in golden.by_id]


def unrelated_cases(cases: Sequence[Case], seen: Sequence[Case]) -> list[Case]:
    """The cases that share neither a group nor a text with any of those seen."""
    if not seen:
        return list(cases)
    names = cluster_names([*seen, *cases])
    spent = set(names[: len(seen)])
    return [case for case, name in zip(cases, names[len(seen) :], strict=True) if name not in spent]


def _codes(column: Column) -> NDArray[np.intp]:
    return np.asarray(column.cat.codes, dtype=np.intp)


def _weighed(table: Frame) -> Frame:
    kept, weights = is_closed(table) & in_sample(table), np.zeros(len(table))
    drawn = strata_of(table[kept], table)
    weights[kept] = drawn.weights if drawn else 1
    return table.assign(weight=weights)


def _facts(case: Case, judges: Scope) -> dict[str, Any]:
    facts: dict[str, Any] = {"case": case.id, "tags": case.tags, "failure": case.failure}
    for side, suffix in zip(SIDES, ("", "_b"), strict=True):
        if side in case.texts:
            facts[f"words{suffix}"] = word_count(judged_words(case.texts, judges, side))
            facts[f"generator{suffix}"] = getattr(case, f"generator{suffix}")
    return facts


def _drawn(origin: Origin) -> dict[str, dict[str, Any]]:
    """The columns of the draw, by the id of each drawn case."""
    found: dict[str, dict[str, Any]] = {}
    draws = list(dict.fromkeys(draw.id for draw, _ in origin.strata))
    for draw, stratum in origin.strata:
        source = f" of {draw.source}" if draw.source else ""
        population = f"the {count(draw.outputs, 'output')}{source}"
        which = f" (draw {draws.index(draw.id) + 1})" if len(draws) > 1 else ""
        seed, size = max(draw.sizes.items(), default=(0, 0))
        columns = {
            "drawn_with": {"source": draw.source, "by": draw.by, "seed": seed, "size": size},
            "stratum": stratum.name + which,
            "stratum_size": stratum.outputs,
            "draw": draw.id,
            "outputs_hash": draw.outputs_hash,
            "population": population if draw.sampling else "the outputs of spot checks",
        }
        found |= dict.fromkeys(stratum.cases, columns)
    return found


def _reached(
    golden: GoldenSet, consensus: Mapping[str, Consensus], once_labelled: Collection[str]
) -> set[str]:
    """The cases that raters have come to. They go through each draw in the set's order.

    So a label shows that they passed the cases before it, if those were in the draw by then.
    """
    labelled = dict.fromkeys(once_labelled, math.inf) | {
        case: min((x.time.timestamp() for x in each.votes.values() if x.time), default=math.inf)
        for case, each in consensus.items()
    }
    draws = {case: draw.id for draw in (*golden.draws, *golden.origin.draws) for case in draw.cases}
    due: dict[str, float] = {}
    for asked in sorted(golden.draws, key=lambda draw: draw.for_review):
        due = {case: time.timestamp() for case, time in asked.joined.items()} | due
    batches: dict[tuple[str | None, str], list[str]] = {}
    for case in golden.by_id:
        batches.setdefault((draws.get(case), _SPOT_CHECK.findall(case)[0]), []).append(case)
    reached = set(labelled)
    for (draw, _), ids in batches.items():
        places = [place for place, case in enumerate(ids) if case in labelled]
        # Labels on a scattered few of an imported file are a choice of cases, as an import is.
        if places and (draw or 2 * len(places) > places[-1]):
            latest = -math.inf
            for case in reversed(ids[: places[-1] + 1]):
                latest = max(latest, labelled.get(case, latest))
                if latest >= due.get(case, latest):
                    reached.add(case)
    return reached
