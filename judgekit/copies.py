"""Which cases count as one piece of evidence: copies of a text, and the cases of a group."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Protocol

from judgekit.files import digest


class Judged(Protocol):
    """A case, or a verdict on one."""

    @property
    def output(self) -> str | None: ...
    @property
    def group(self) -> str | None: ...
    @property
    def cluster(self) -> str: ...

    @property
    def texts(self) -> dict[str, str]: ...


def originals(cases: Sequence[Judged]) -> list[int]:
    """For each case, the position of the first with its texts, whatever their case and spacing."""
    # Most outputs differ, which spares folding the other, longer texts.
    outputs = [hash(_folded(case.output or "")) for case in cases]
    uses = Counter(outputs)
    firsts: dict[object, int] = {}
    return [
        place if uses[output] == 1 else firsts.setdefault(_wording(cases[place]), place)
        for place, output in enumerate(outputs)
    ]


def clusters(cases: Sequence[Judged]) -> list[str] | None:
    """Each case's cluster, joined with those that share a text. None if every case stands alone.

    A joined cluster takes the lowest of its names, so the order of the cases does not matter.
    """
    names = [case.cluster for case in cases]
    parents: dict[str, str] = {}

    def root(name: str) -> str:
        while (parent := parents.get(name, name)) != name:
            parents[name] = parents.get(parent, parent)
            name = parent
        return name

    for place, first in enumerate(originals(cases)):
        if first != place:
            low, high = sorted((root(names[first]), root(names[place])))
            parents[high] = low
    if not parents and not any(case.group for case in cases):
        return None
    return [root(name) for name in names]


def cluster_names(cases: Sequence[Judged]) -> list[str]:
    """Like `clusters`, but with a name for each case even if all stand alone."""
    return clusters(cases) or [case.cluster for case in cases]


def input_names(cases: Sequence[Judged]) -> list[str]:
    """A name for each case, which another release's answer to the same input shares.

    Cases are matched by their input, else by their context, and else by their place in the file.
    So are several answers to one input.
    """
    seen, names = Counter[str](), []
    for case in cases:
        texts = case.texts
        asked = _folded(texts.get("input") or texts.get("context") or "")
        seen[asked] += 1
        names.append(digest(asked, seen[asked]))
    return names


def _wording(case: Judged) -> tuple[tuple[str, str], ...]:
    return tuple((field, _folded(text)) for field, text in case.texts.items() if text)


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
