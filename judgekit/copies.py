"""Which cases count as one piece of evidence: copies of a text, and the cases of a group."""

import re
import unicodedata
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Protocol

from judgekit.conversations.judged import requests
from judgekit.files import digest

# An id that was made from a case's texts. Pairing by it would pair answers for being alike.
_DERIVED_ID = re.compile(r"c[0-9a-f]{12}(-\d+)?")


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
    names, firsts = [case.cluster for case in cases], originals(cases)
    if all(names[first] == name for first, name in zip(firsts, names, strict=True)):
        return names if any(case.group for case in cases) else None
    from judgekit.stats.intervals import linked

    codes = linked(names, firsts).tolist()
    lowest = dict(sorted(zip(codes, names, strict=True), reverse=True))
    return [lowest[code] for code in codes]


def cluster_names(cases: Sequence[Judged]) -> list[str]:
    """Like `clusters`, but with a name for each case even if all stand alone."""
    return clusters(cases) or [case.cluster for case in cases]


def opening(case: Judged) -> str:
    """Two runs of a conversation may differ in their system prompt, and after the first request."""
    return next(iter(requests(case.texts)), case.texts.get("input", ""))


def question(case: Judged) -> tuple[str, ...]:
    """All that a case's output answers, without what the release itself said or did."""
    texts = case.texts
    asked = requests(texts) or [texts.get("input", "")]
    return *asked, texts.get("context", ""), texts.get("reference", "")


def input_names(
    old: Mapping[str, Judged], new: Mapping[str, Judged]
) -> tuple[list[str], list[str]]:
    """A name for each of two releases' cases, given by id. Answers to one input share theirs."""
    seen = Counter[str]()

    def name(case: Judged) -> str:
        asked = _asked(case)
        seen[asked] += 1
        return digest(asked, seen[asked])

    names, partners = {id_: name(case) for id_, case in old.items()}, _partners(old, new)
    later = [names[partners[id_]] if id_ in partners else name(case) for id_, case in new.items()]
    return list(names.values()), later


def _partners(old: Mapping[str, Judged], new: Mapping[str, Judged]) -> dict[str, str]:
    """The old id for each new one, by the surest sign first. Equals are paired in their order."""
    signs: list[Callable[[str, Judged], Hashable]] = [
        lambda id_, case: None if _DERIVED_ID.fullmatch(id_) else (id_, _asked(case)),
        lambda _, case: question(case),
        lambda _, case: _asked(case),
        lambda id_, _: id_,
    ]
    partners: dict[str, str] = {}
    for sign in signs:
        free, taken = defaultdict[Hashable, deque[str]](deque), set(partners.values())
        for id_, case in old.items():
            if id_ not in taken and (key := sign(id_, case)) is not None:
                free[key].append(id_)
        for id_, case in new.items():
            if id_ not in partners and (equals := free.get(sign(id_, case))):
                partners[id_] = equals.popleft()
    return partners


def _asked(case: Judged) -> str:
    return _folded(opening(case) or case.texts.get("context", ""))


def _wording(case: Judged) -> tuple[tuple[str, str], ...]:
    return tuple((field, _folded(text)) for field, text in case.texts.items() if text)


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
