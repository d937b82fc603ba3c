"""Choosing, from many outputs, the few that people will label."""

import random
import unicodedata
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, islice, zip_longest
from math import isfinite
from statistics import quantiles
from typing import Any, Literal, get_args

from judgekit.cases import TEXT_FIELDS, Case
from judgekit.display import count
from judgekit.errors import InputError, choices
from judgekit.files import PathLike
from judgekit.golden.case_rows import CaseRows, Columns
from judgekit.golden.drafts import Draft, evident_mode, is_set, set_folder
from judgekit.golden.golden_set import one_sided
from judgekit.golden.outcome import Imported
from judgekit.golden.settings import Sampling
from judgekit.golden.tables import TableSource, is_missing, source_path
from judgekit.rubric import Mode, level_key

Method = Literal["spread", "random", "by_verdict"]

QUALITY_BANDS = 5
LENGTH_BANDS = 4


def draw(
    source: TableSource,
    set_path: PathLike,
    *,
    size: int = 80,
    method: Method = "spread",
    by: str | None = None,
    seed: int = 0,
    columns: Columns | None = None,
    rubric: PathLike | None = None,
    mode: Mode | None = None,
    encoding: str | None = None,
) -> Imported:
    """Add a sample of a file's outputs to a set, and record how it was drawn.

    `by` is a column with a rough score or verdict, or an export's metric. It stays out of the set.
    "spread" covers its range, the tags and the lengths, with no text twice. "random" is a uniform
    sample, and "by_verdict" an equal one from each value of `by`.
    """
    if method not in get_args(Method):
        raise InputError(f"{method!r} is not a method. {choices(method, get_args(Method))}")
    if size < 1:
        raise InputError(f"--size {size}: draw at least one case. 50 to 100 is usual.")
    if method == "by_verdict" and not by:
        raise InputError("--method by_verdict needs the judge's verdicts. Add --by COLUMN.")
    rows = CaseRows.open(source, columns, apart=[by] if by else [], encoding=encoding)
    cases, where, folder = rows.cases(), rows.table.name, set_folder(set_path)
    values = _values(rows, by) if by else [""] * len(cases)
    if is_set(folder):
        draft = Draft(folder)
    elif rubric:
        draft = Draft.from_rubric(folder, rubric, mode or evident_mode(cases), "")
    else:
        draft = Draft.from_template(folder, mode or evident_mode(cases), "", {})
    draft.require_mode(mode)

    path = source_path(source)
    sampling = Sampling(
        method=method,
        source=path.name if path else None,
        population=len(cases),
        size=size,
        seed=seed,
    )
    # A notebook's cell gets run again and again, and must not grow the set each time.
    if draft.settings.sampling == sampling and {c.digest for c in draft.cases} <= {
        c.digest for c in cases
    }:
        draft.tally.notes.append("The set holds this draw already. For more cases, change --seed.")
        return draft.save()

    generator = random.Random(seed)
    order = generator.sample(range(len(cases)), len(cases))
    # Dropping repeats from a random sample would under-count whatever the system says often.
    if method == "random":
        chosen = order[:size]
    elif method == "by_verdict":
        chosen = _equally(order, values, size, f"{where}, {by}")
    else:
        chosen = _spread(_fresh(order, cases, draft.cases), cases, _bands(values), size)
    # The order of choosing follows quality, which raters must not be able to tell.
    generator.shuffle(chosen)
    sample = [cases[index] for index in chosen]
    draft.add_cases(sample, where, ids_are_derived="id" not in rows.columns)

    sampling = sampling.model_copy(update={"size": len(sample)})
    _record(draft, sampling)
    _advise(draft, sampling, size, by, [values[index] for index in chosen])
    return draft.save()


def _values(rows: CaseRows, by: str) -> list[str]:
    """The value of `by` in each row, in one spelling. A blank is a value of its own."""
    grades = [{grade.metric: grade for grade in item.grades} for item in rows.contents.items]
    metrics = dict.fromkeys(chain.from_iterable(grades))
    values: list[Any]
    if by in metrics:
        values = [row[by].value if by in row and not row[by].problem else None for row in grades]
    elif metrics and not rows.table.has(by):
        raise InputError(f"{rows.table.name}: no score is called {by!r}. {choices(by, metrics)}")
    else:
        values = rows.table.column(by)
    return ["" if is_missing(value) else level_key(value) for value in values]


def _equally(order: list[int], values: Sequence[str], size: int, where: str) -> list[int]:
    """Take turns among the values. When one runs out, the others fill its place."""
    strata: dict[str, list[int]] = defaultdict(list)
    for index in order:
        strata[values[index]].append(index)
    if len(strata) > max(size // 2, 2):
        raise InputError(
            f"{where}: {len(strata):,} different values are too many to draw from each. "
            "Use a column of verdicts, or --method spread."
        )
    turns = chain.from_iterable(zip_longest(*strata.values()))
    return list(islice((index for index in turns if index is not None), size))


def _fresh(order: list[int], cases: Sequence[Case], known: Iterable[Case]) -> list[int]:
    """One of each text that the set does not have yet, whatever its letter case and spacing."""

    def wording(case: Case) -> tuple[str, ...]:
        texts = (unicodedata.normalize("NFKC", getattr(case, name) or "") for name in TEXT_FIELDS)
        return tuple(" ".join(text.casefold().split()) for text in texts)

    firsts: dict[tuple[str, ...], int | None] = dict.fromkeys(map(wording, known))
    for index in order:
        firsts.setdefault(wording(cases[index]), index)
    return [index for index in firsts.values() if index is not None]


def _bands(values: Sequence[str]) -> Sequence[str]:
    """Cut numbers into bands of equal width, so that a thin tail of bad outputs gets its share."""
    numbers = {value: number for value in set(values) if (number := _number(value)) is not None}
    if len(set(numbers.values())) <= QUALITY_BANDS:
        return values
    low, high = min(numbers.values()), max(numbers.values())
    bands = {
        value: f"band {min(int((number - low) / (high - low) * QUALITY_BANDS), QUALITY_BANDS - 1)}"
        for value, number in numbers.items()
    }
    return [bands.get(value, value) for value in values]


def _number(value: str) -> float | None:
    try:
        number = float(value.replace(",", "."))
    except ValueError:
        return None
    return number if isfinite(number) else None


def _spread(order: list[int], cases: Sequence[Case], bands: Sequence[str], size: int) -> list[int]:
    """Take from the least drawn quality, within it the least drawn tag, and then length."""
    if len(order) <= size:
        return order
    tag_uses = Counter(tag for index in order for tag in cases[index].tags)
    length_cuts = quantiles((len(cases[index].output) for index in order), n=LENGTH_BANDS)
    tree: dict[Any, Any] = {}
    for index in order:
        tag = min(cases[index].tags, key=tag_uses.__getitem__, default="")
        length = bisect_left(length_cuts, len(cases[index].output))
        tree.setdefault(bands[index], {}).setdefault(tag, {}).setdefault(length, []).append(index)
    drawn: list[Counter[Any]] = [Counter(), Counter(), Counter()]
    return [_take(tree, drawn) for _ in range(size)]


def _take(branch: Any, drawn: Sequence[Counter[Any]]) -> int:
    if not drawn:
        return int(branch.pop())
    key = min(branch, key=drawn[0].__getitem__)
    drawn[0][key] += 1
    index = _take(branch[key], drawn[1:])
    if not branch[key]:
        del branch[key]
    return index


def _record(draft: Draft, sampling: Sampling) -> None:
    """A set counts as a random sample only while it holds that sample and nothing else."""
    if not draft.tally.cases_added:
        return
    if len(draft.cases) == sampling.size:
        draft.record_sampling(sampling)
    elif draft.settings.sampling.method == sampling.method == "spread":
        draft.record_sampling(sampling.model_copy(update={"size": len(draft.cases)}))
    else:
        draft.record_sampling(sampling.model_copy(update={"method": "curated"}))
        draft.tally.warnings.append(
            "The set also holds cases from outside this draw, so it is marked as curated, and "
            "corrected pass rates use the estimator for curated sets."
        )


def _advise(
    draft: Draft, sampling: Sampling, wanted: int, by: str | None, values: Sequence[str]
) -> None:
    tally = draft.tally
    if len(values) < wanted:
        kind = "new, distinct case" if sampling.method == "spread" else "case"
        tally.warnings.append(f"The file has only {count(len(values), kind)} to draw.")
    if by and (warning := one_sided(by, values)):
        tally.warnings.append(warning)
    if not by and sampling.method == "spread":
        tally.warnings.append(
            "The draw spans tags and lengths, but not quality, so it may hold few failures. "
            "If a column has a rough score or verdict, name it with --by."
        )
