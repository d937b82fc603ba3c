"""Goes once its callers have moved."""

from functools import partial
from types import SimpleNamespace
from typing import Any

from judgekit.judging.backend import Budget
from judgekit.judging.options import Options
from judgekit.judging.runner import Plan

Step = Any


class Job:
    def __init__(self, options: Options) -> None:
        self.options, self.budget = options, Budget.of(options.max_calls)
        self.steps: list[Step] = []

    def add(self, judge: Any, rubric: Any, cases: Any, **changes: Any) -> Step:
        options, cases = vars(self.options) | changes | {"max_calls": self.budget}, list(cases)
        del options["recorded"]
        run, plan = (partial(each, rubric, cases, **options) for each in (judge.run, judge.plan))
        self.steps.append(SimpleNamespace(run=run, plan=plan))
        return self.steps[-1]

    def plan(self) -> Plan:
        return sum((each.plan() for each in self.steps), Plan())
