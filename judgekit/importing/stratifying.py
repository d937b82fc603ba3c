"""Cutting outputs into strata, and sharing the labels out among them."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from math import sqrt
from typing import Any

from judgekit import workspace
from judgekit.advice import either, option, step
from judgekit.cases import Case
from judgekit.cuts import as_number
from judgekit.errors import InputError, choices
from judgekit.golden.golden_set import GoldenSet
from judgekit.importing.case_rows import CaseRows
from judgekit.judging.runs import Run
from judgekit.judging.verdicts import Verdict
from judgekit.rubric import Rubric, level_key
from judgekit.tables.table import is_missing

BANDS = 5
MAX_STRATA = 8
MIN_PER_STRATUM = 2


def signal_in(rows: CaseRows, by: str) -> list[str] | None:
    """Each row's value in a column or an export's metric, in one spelling, if there is one."""
    grades = [{grade.metric: grade for grade in item.grades} for item in rows.contents.items]
    values: list[Any]
    if any(by in row for row in grades):
        values = [row[by].value if by in row and not row[by].problem else None for row in grades]
    elif rows.table.has(by):
        values = rows.table.column(by)
    else:
        return None
    return ["" if is_missing(value) else level_key(value) for value in values]


def latest_run(golden: GoldenSet, judge_name: str, rows: CaseRows) -> Run:
    """The verdicts that a judge of the set last stored on a file of outputs."""
    judges = sorted(file.stem for file in (golden.path / "judges").glob("*.toml"))
    if judge_name not in judges:
        metrics = (grade.metric for item in rows.contents.items for grade in item.grades)
        known = dict.fromkeys(chain(metrics, rows.table.columns, judges))
        raise InputError(
            f"{rows.table.name}: no column, score or judge is called {judge_name!r}. "
            + choices(judge_name, known)
        )
    file = workspace.run_file(golden.name, judge_name)
    if not file.exists():
        run = step("Judge.run", golden.short_path, judge_name, cases="FILE")
        remedy = either(terminal=f"First run {run}.", python=f"Give its `Run` as {option('by')}.")
        raise InputError(f"{judge_name} has not judged these outputs yet. {remedy}")
    return Run.load(file)


def signal_of(run: Run, cases: Sequence[Case], rubric: Rubric) -> list[str]:
    """What a judge made of each case: its probability or its level, or the criteria it failed."""
    said: dict[tuple[str, ...], dict[str, Verdict]] = defaultdict(dict)
    for verdict in run.verdicts:
        said[tuple(verdict.texts.values())][verdict.criterion] = verdict
    verdicts = [said.get(tuple(case.texts.values()), {}) for case in cases]
    if not any(verdicts):
        raise InputError(
            f"{run.judge.name}'s verdicts are on other outputs. Run it on this file, with the same "
            f"{option('columns')} as here."
        )

    has_probabilities = any(verdict.probability is not None for verdict in run.verdicts)

    def signal(by_criterion: Mapping[str, Verdict]) -> str:
        if len(by_criterion) == 1:
            [only] = by_criterion.values()
            if only.probability is not None:
                return str(only.probability)
            # Among probabilities, a level such as 4 must not be banded as if it were one.
            is_a_number = has_probabilities and as_number(only.score or "") is not None
            return f"level {only.score}" if is_a_number else only.score or ""
        failed = (
            name
            for name, verdict in by_criterion.items()
            if name in rubric.criteria and verdict.score not in rubric[name].passing
        )
        return f"fails {', '.join(failed) or 'nothing'}" if by_criterion else ""

    return list(map(signal, verdicts))


def stratify(cases: Sequence[Case], signal: Sequence[str], most: int) -> dict[str, list[Case]]:
    """The cases by their signal's value or band. The rarest values share the last stratum."""
    most = max(min(most, MAX_STRATA), 1)
    names = _banded(signal, min(most, BANDS))
    uses = Counter(names)
    kept = uses if len(uses) <= most else dict(uses.most_common(most - 1))
    strata: dict[str, list[Case]] = defaultdict(list)
    for case, name in zip(cases, names, strict=True):
        strata[(name or "blank") if name in kept else "other values"].append(case)
    return dict(sorted(strata.items()))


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


def _banded(values: Sequence[str], bands: int) -> Sequence[str]:
    """Cut numbers into bands of equal width, so that a thin tail of bad outputs gets its own."""
    numbers = {value: number for value in set(values) if (number := as_number(value)) is not None}
    if len(set(numbers.values())) <= bands:
        return values
    low = min(numbers.values())
    width = max(numbers.values()) / bands - low / bands
    names = [f"{low + band * width:g} to {low + (band + 1) * width:g}" for band in range(bands)]
    named = {v: names[min(int(n / width - low / width), bands - 1)] for v, n in numbers.items()}
    return [named.get(value, value) for value in values]
