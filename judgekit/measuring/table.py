"""The table: a row per case and criterion, with people's level and the judge's.

`set_table` makes it from a golden set and a run, and score_table.py from a file. Figures, grades,
biases and plots are functions of it. It holds no texts. Its columns:

    case, criterion    What the row is about.
    human, judge       The two levels, as categoricals. Either may be missing.
    score              The judge's number behind its level, if it gave one.
    status             "counted", or why not. See `STATUSES`.
    votes, source      Each rater's level, and whether a "human" or a "model" gave the label.
    cluster, original  Equal for cases that share a source or a text, and for copies of a text.
    stratum, pool      For a drawn case, the name of its part of the draw, and that part's `Pool`.
    weight             How many outputs the row stands for in the figures.
    tags, failure, words, generator, held_out    For slices and biases.

pandas is imported only where a table is made, so that reading a certificate does without it.
"""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np

from judgekit.cases import Case, word_count
from judgekit.conversations.judged import Scope, judged_words
from judgekit.copies import cluster_names, originals
from judgekit.display import count
from judgekit.errors import InputError
from judgekit.golden.draws import Draw
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.labels import Consensus
from judgekit.golden.settings import GradeOn
from judgekit.judging.runs import Run, TaskCard
from judgekit.levels import level_key
from judgekit.modes import PAIR_LEVELS, SIDES
from judgekit.rubric import Criterion
from judgekit.stats.agreement import Ratings
from judgekit.stats.intervals import Mask, Ranks
from judgekit.stats.strata import Strata

if TYPE_CHECKING:
    import pandas as pd

Frame: TypeAlias = "pd.DataFrame"
Column: TypeAlias = "pd.Series[Any]"

COLUMNS = (
    *("case", "criterion", "human", "judge", "score", "status", "votes", "source"),
    *("cluster", "original", "stratum", "pool", "weight"),
    *("tags", "failure", "words", "generator", "held_out"),
)
# A row is "due" if it should have both levels. If it has them it is "closed", and is in the
# figures, so changing a label or deleting a case gains nothing. Otherwise it is "open".
DUE = ("counted", "not_blind", "deleted", "skipped", "disputed", "unscored")
# The other rows stand aside: raters have not reached them, or the judge was tuned on them.
STATUSES = (*DUE, "pending", "tuned")

# A case of any draw weighs at least this share of a case of the heaviest one, on average.
LIGHTEST_DRAW = 0.5
# How the id of a case starts that joined the set from a spot check.
_SPOT_CHECK = re.compile(r"[^/]+/\d{4}-\d\d-\d\d[^/]*/")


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


@dataclass(frozen=True, eq=False, repr=False)
class Pool:
    """Some `outputs` that all had the same chance of being labelled: a stratum of a `population`.

    It weighs as much as `weight` outputs, which is more if a far larger file would drown it out.
    """

    population: str
    outputs: int
    weight: int
    draw: Draw | None = None

    def __repr__(self) -> str:
        return count(self.outputs, "output")


# Making a table.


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
    blind = first_labels or {}
    drawn, reached, tuned = _drawn(golden), _reached(golden, consensus, blind), set(tuned)

    rows = []
    cases = zip(golden.cases, cluster_names(golden.cases), originals(golden.cases), strict=True)
    for case, cluster, original in cases:
        label, verdict = consensus.get(case.id), run.by_criterion[name].get(case.id)
        if verdict and verdict.texts != case.texts:
            if label:
                problem = f"Case {case.id!r} was edited after its verdict."
                raise InputError(f"{problem} Run the judge again.")
            verdict = None
        human = label.level if label else None
        judge = (levels or {}).get(case.id, verdict.score if verdict else None)
        status = "counted" if human else "disputed" if label else "skipped"
        if case.id in blind:
            # Of the label that was given blind and today's, the less favourable one counts.
            status, first = "not_blind", blind[case.id]
            human = scale.furthest(judge, [first, human or first]) if first else None
        if case.id in tuned:
            status = "tuned"
        elif case.id not in reached or (run.sampled_from and not verdict):
            status = "pending"
        rows.append(
            {
                "case": case.id,
                "human": human,
                "judge": judge,
                "score": verdict.probability if verdict else None,
                "status": status,
                "votes": label.levels if label else {},
                "source": label.source if label else None,
                "cluster": cluster,
                "original": golden.cases[original].id,
                "held_out": case.id not in golden.visible,
                **_features(case, criterion.judges),
                **drawn.get(case.id, {}),
            }
        )
    # A draw must account for each of its cases, even for those that have left the set.
    for gone, (human, judge) in {**dict.fromkeys(drawn, (None, None)), **(deleted or {})}.items():
        if gone not in golden.by_id:
            row = {"case": gone, "human": human, "judge": judge, "status": "deleted"}
            alone = {"cluster": gone, "original": gone, "votes": {}, "tags": ()}
            rows.append({**row, **alone, **drawn.get(gone, {})})
    return make_table(scale, rows).assign(criterion=name)


def make_table(scale: Scale, known: "Mapping[str, Any] | Sequence[Mapping[str, Any]]") -> Frame:
    """A table from the columns, or the rows, that are known."""
    import pandas as pd

    table = pd.DataFrame(known, dtype=object)
    table = table.assign(**{name: None for name in COLUMNS if name not in table})
    table = table[[*COLUMNS, *(name for name in table if name not in COLUMNS)]]
    levels = pd.CategoricalDtype(list(scale.levels), ordered=scale.ordered)
    kinds = {"human": levels, "judge": levels, "status": pd.CategoricalDtype(list(STATUSES))}
    table = table.astype({**kinds, "score": float, "words": float})
    return weighed(table.assign(held_out=table.held_out.eq(True)))


def weighed(table: Frame) -> Frame:
    """The table with what follows from its levels: which rows are unscored, and the weights."""
    kept, weights = is_closed(table) & in_sample(table), np.zeros(len(table))
    drawn = strata_of(table[kept], table)
    weights[kept] = drawn.weights if drawn else 1
    status = table.status.mask(table.status == "unscored", "counted")
    status = status.mask((status == "counted") & table.judge.isna(), "unscored")
    return table.assign(status=status, weight=weights)


def with_judge(table: Frame, levels: Mapping[str, str | None]) -> Frame:
    """The same table with other levels from the judge, for the cases that `levels` names."""
    judge = table.judge.astype(object).mask(table.case.isin(list(levels)), table.case.map(levels))
    return weighed(table.assign(judge=judge.astype(table.judge.dtype)))


def held_against(table: Frame, scale: Scale) -> Frame:
    """The table with each open row filled in as badly for the judge as it could turn out."""
    human, judge = values(table.human), values(table.judge)
    status, votes = table.status.tolist(), table.votes.tolist()
    for row in np.flatnonzero(is_due(table) & ~is_closed(table)):
        possible = votes[row].values() if status[row] == "disputed" else ()
        human[row] = human[row] or scale.furthest(judge[row], possible)
        judge[row] = judge[row] or scale.furthest(human[row])
    kinds = {"human": table.human.dtype, "judge": table.judge.dtype}
    return weighed(table.assign(human=human, judge=judge).astype(kinds))


def strata_by_verdict(table: Frame, scale: Scale) -> dict[str, Column]:
    """The columns of a stratum for each level or, if a level has no label, for pass and fail."""
    names = table.judge.astype(object).fillna("unscored")
    if scale.passing and names[is_due(table)].nunique() < names.nunique():
        names = names.isin(scale.passing).map({True: "passed", False: "not passed"})
    population, sizes = f"the {count(len(table), 'row')}", names.value_counts().items()
    by_name = {name: Pool(population, size, size) for name, size in sizes}
    return {"stratum": names, "pool": names.map(by_name)}


def combine(tables: Iterable[Frame]) -> Frame:
    """Several criteria's tables as one. Each criterion's levels keep their order if they can."""
    import pandas as pd

    parts = list(tables)
    levels = dict.fromkeys(level for part in parts for level in part.human.cat.categories)
    kind = pd.CategoricalDtype(list(levels), all(part.human.cat.ordered for part in parts))
    recoded = [part.astype({"human": object, "judge": object}) for part in parts]
    return pd.concat(recoded, ignore_index=True).astype({"human": kind, "judge": kind})


# Choosing rows.


def is_due(table: Frame) -> Mask:
    """Which rows should have both levels."""
    return table.status.isin(DUE).to_numpy()


def is_closed(table: Frame) -> Mask:
    """Which rows should have both levels, and do."""
    return is_due(table) & table.human.notna().to_numpy() & table.judge.notna().to_numpy()


def in_sample(table: Frame) -> Mask:
    """Which rows the figures are about: in a drawn set, only those that were drawn."""
    drawn = table.stratum.notna().to_numpy()
    return drawn if drawn.any() else ~drawn


def counted(table: Frame) -> Frame:
    """The closed rows, without the cases that have left the set."""
    return table[is_closed(table) & (table.status != "deleted")]


# From columns to the arrays that stats/ takes.


def ratings(table: Frame, scale: Scale) -> Ratings:
    """The rows that the figures rest on."""
    rows = table[is_closed(table) & in_sample(table)]
    human, judge = ranks(rows.human, scale), ranks(rows.judge, scale)
    return Ratings(human, judge, len(scale.levels), clusters_of(rows), strata_of(rows, table))


def values(column: Column) -> list[Any]:
    """A column as a list, with None for what is missing."""
    return list(column.astype(object).where(column.notna(), None))


def ranks(column: Column, scale: Scale) -> Ranks:
    """A column of levels as their places on the scale, with -1 for a missing one."""
    return np.asarray(column.cat.set_categories(scale.levels).cat.codes, dtype=np.intp)


def directions(table: Frame, scale: Scale) -> Column:
    """How the judge's level lies to people's. It is missing for a row without a label."""
    human, judge = ranks(table.human, scale), ranks(table.judge, scale)
    miss = np.where(judge > human, "lenient", "harsh") if scale.ordered else "differs"
    found = np.select([judge < 0, judge == human], ["unscored", "agrees"], miss)
    return table.assign(direction=found).direction.where(human >= 0)


def clusters_of(rows: Frame) -> Ranks | None:
    """A number for each row's cluster, or None if every row stands alone."""
    codes, names = rows.cluster.factorize()
    return None if len(names) in (0, len(rows)) else codes


def pools(table: Frame) -> dict[str, Pool]:
    """Each stratum's pool, under its name."""
    drawn = table.stratum.notna()
    return dict(zip(table.stratum[drawn].tolist(), table.pool[drawn].tolist(), strict=True))


def strata_of(rows: Frame, table: Frame) -> Strata | None:
    """The strata of some drawn rows, among all those of their table. None if it was not drawn."""
    if not (by_name := pools(table)):
        return None
    codes = rows.stratum.map({name: code for code, name in enumerate(by_name)})
    sizes = [pool.weight for pool in by_name.values()]
    return Strata(np.asarray(codes, dtype=np.intp), np.array(sizes))


# What `set_table` reads from a set.


def learned_cases(golden: GoldenSet, card: TaskCard) -> list[Case]:
    """The set's cases that a judge was tuned or fitted on."""
    return [golden.by_id[case] for case in card.learned_from if case in golden.by_id]


def unrelated_cases(cases: Sequence[Case], seen: Sequence[Case]) -> list[Case]:
    """The cases that share neither a group nor a text with any of those seen."""
    if not seen:
        return list(cases)
    names = cluster_names([*seen, *cases])
    spent = set(names[: len(seen)])
    return [case for case, name in zip(cases, names[len(seen) :], strict=True) if name not in spent]


def _features(case: Case, judges: Scope) -> dict[str, Any]:
    """The columns for slices and biases. A pair's second output adds words_b and generator_b."""
    found: dict[str, Any] = {"tags": case.tags, "failure": case.failure}
    for side, suffix in zip(SIDES, ("", "_b"), strict=True):
        if side in case.texts:
            found[f"words{suffix}"] = word_count(judged_words(case.texts, judges, side))
            found[f"generator{suffix}"] = getattr(case, f"generator{suffix}")
    return found


def _drawn(golden: GoldenSet) -> dict[str, dict[str, Any]]:
    """The stratum and the pool of each drawn case, by its id."""
    draws = [draw for draw in golden.origin.draws if draw.cases]
    found: dict[str, dict[str, Any]] = {}
    per_case = [draw.outputs / len(draw.cases) for draw in draws]
    for place, draw in enumerate(draws):
        source = f" of {draw.source}" if draw.source else ""
        outputs = f"the {count(draw.outputs, 'output')}{source}"
        population = outputs if draw.sampling else "the outputs of spot checks"
        which = f" (draw {place + 1})" if len(draws) > 1 else ""
        raised = max(LIGHTEST_DRAW * max(per_case) / per_case[place], 1)
        for stratum in draw.strata:
            pool = Pool(population, stratum.outputs, round(stratum.outputs * raised), draw)
            found |= {id_: {"stratum": stratum.name + which, "pool": pool} for id_ in stratum.cases}
    return found


def _reached(
    golden: GoldenSet, consensus: Mapping[str, Consensus], once_labelled: Collection[str]
) -> set[str]:
    """The cases that raters have come to, so that a missing label on one of them is a skip.

    Raters go through each draw, import or spot check in the set's order. So a label shows that
    they passed the cases before it, if those had joined the draw by then.
    """
    labelled_at = dict.fromkeys(once_labelled, math.inf)
    for case, each in consensus.items():
        times = (vote.time.timestamp() for vote in each.votes.values() if vote.time)
        labelled_at[case] = min(times, default=math.inf)
    joined_at: dict[str, float] = {}
    for draw in sorted(golden.draws, key=lambda draw: draw.for_review):
        joined_at = {case: time.timestamp() for case, time in draw.joined.items()} | joined_at

    draw_of = {case: x.id for x in (*golden.draws, *golden.origin.draws) for case in x.cases}
    queues = defaultdict(list)
    for case in golden.by_id:
        check = _SPOT_CHECK.match(case)
        queues[draw_of.get(case), check and check[0]].append(case)

    reached = set(labelled_at)
    for (draw_id, _), queue in queues.items():
        places = [place for place, case in enumerate(queue) if case in labelled_at]
        # Labels on a scattered few of an imported file are a choice of cases, as an import is.
        if places and (draw_id or 2 * len(places) > places[-1]):
            passed_at = -math.inf
            for case in reversed(queue[: places[-1] + 1]):
                passed_at = max(passed_at, labelled_at.get(case, passed_at))
                if passed_at >= joined_at.get(case, passed_at):
                    reached.add(case)
    return reached
