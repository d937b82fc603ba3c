"""Running a judge."""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import TypedDict

from judgekit.errors import InputError, choices
from judgekit.judging.backend import Budget as Budget
from judgekit.judging.plans import Plan as Plan


class RunOptions(TypedDict, total=False):
    """The keywords of `Judge.run` and `Judge.plan`, for functions that pass them on."""

    sample: int | None
    seed: int | None
    repeats: int
    cache: bool
    max_calls: int | Budget | None
    expect_models: Collection[str]
    not_before: datetime | None
    progress: bool


def check_options(names: Iterable[str]) -> None:
    """Refuse a misspelt option, also where no judge will be run."""
    known = RunOptions.__annotations__
    for name in sorted(set(names) - known.keys()):
        raise InputError(f"There is no option {name!r}. {choices(name, known)}")
