"""Why an answer is not yes: a code with facts, which is put into words only when it is shown.

A function under `@reason` words one code, which is the function's name. Calling it makes the
`Reason`, and its arguments are the facts:

    few_cases(cases=30, bar=50)    Reason(code="few_cases", facts={"cases": 30, "bar": 50})

The reasons of a grade are here. Certificates and release checks word theirs in the same way.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, Literal, ParamSpec

Facts = ParamSpec("Facts")
# The problem, and the one step that would mend it.
Words = tuple[str, str]
# What has to change. A grade takes its one step from the first of these that it has a reason for.
Fault = Literal["rubric", "judge", "evidence"]

_WORDINGS: dict[str, tuple[Callable[..., Words], Fault]] = {}


@dataclass(frozen=True)
class Reason:
    """Something that stands in the way of a yes. Its `facts` are plain values that JSON holds."""

    code: str
    facts: dict[str, Any] = field(default_factory=dict)

    @property
    def problem(self) -> str:
        return self._words[0]

    @property
    def remedy(self) -> str:
        return self._words[1]

    @property
    def fault(self) -> Fault:
        return _WORDINGS[self.code][1] if self.code in _WORDINGS else "evidence"

    def to_dict(self) -> dict[str, Any]:
        return {"code": self.code, "facts": self.facts}

    @property
    def _words(self) -> Words:
        if self.code not in _WORDINGS:
            return f"A later judgekit recorded the reason {self.code}.", "Upgrade judgekit."
        return _WORDINGS[self.code][0](**self.facts)


def reason(
    fault: Fault = "evidence",
) -> Callable[[Callable[Facts, Words]], Callable[Facts, Reason]]:
    """Turn a function that words keyword-only facts into one that makes a `Reason` of them."""

    def register(wording: Callable[Facts, Words]) -> Callable[Facts, Reason]:
        code = wording.__name__
        if _WORDINGS.get(code, (wording,))[0].__module__ != wording.__module__:
            raise ValueError(f"The reason {code} is worded twice.")
        _WORDINGS[code] = wording, fault

        @wraps(wording)
        def make(*_: Facts.args, **facts: Facts.kwargs) -> Reason:
            return Reason(code, facts)

        return make

    return register


@reason()
def recorded(*, problem: str, remedy: str = "") -> Words:
    """For a reason that is at hand only in words."""
    return problem, remedy
