"""How judges are run: the options of a job, which `Judge.run` takes as keywords."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

from judgekit.advice import option
from judgekit.errors import InputError
from judgekit.judging.answering import Assignment
from judgekit.judging.backend import Budget
from judgekit.judging.definition import Definition
from judgekit.judging.verdicts import Verdict

Recorded = Callable[[Definition, Sequence[Assignment]], list[Verdict]]


@dataclass(frozen=True, kw_only=True)
class Options:
    """The first seven are explained in `Judge.run`.

    With `not_before`, cached answers from before that moment do not count, and are asked again.
    Unlike `cache=False`, this lets a job that `max_calls` stopped go on where it was, provided
    that each try names the same moment, such as the one at which a certificate was suspended.

    `recorded` gives the verdicts of judges that run outside judgekit.
    """

    sample: int | None = None
    seed: int | None = None
    repeats: int = 1
    cache: bool = True
    max_calls: int | Budget | None = None
    expect_models: Collection[str] = ()
    progress: bool = True
    not_before: datetime | None = None
    recorded: Recorded | None = None

    def __post_init__(self) -> None:
        if self.repeats < 1 or (self.sample is not None and self.sample < 1):
            raise InputError(f"{option('sample')} and {option('repeats')} must be 1 or more.")
