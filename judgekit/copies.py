"""Which cases belong together: copies of a text, a group, and two releases' answers to an input."""

import re
import unicodedata
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from hashlib import blake2b
from typing import Protocol

from judgekit.conversations.judged import requests
from judgekit.conversations.turns import Transcript
from judgekit.files import digest

# An id that was made from a case's texts. Pairing by it would pair answers for being alike.
_DERIVED_ID = re.compile(r"c[0-9a-f]{12}(-\d+)?")


class Judged(Protocol):
    """A case, or a verdict on one."""

    @property
    def input(self) -> str | None: ...
    @property
    def context(self) -> str | None: ...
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
    if not isinstance(case.input, Transcript):
        return case.input or ""
    return next(iter(requests(case.texts)), case.input)


def partners(old: Mapping[str, Judged], new: Mapping[str, Judged]) -> dict[str, str]:
    """For two releases' cases by id, the old id of each new case that answers the same input.

    The surest sign is tried first, and equals are paired in their order.
    """
    signs: list[Callable[[str, Judged], Hashable]] = [
        lambda id_, case: None if _DERIVED_ID.fullmatch(id_) else (id_, _asked(case)),
        lambda _, case: _question(case),
        lambda _, case: _asked(case),
        lambda id_, _: id_,
    ]
    found: dict[str, str] = {}
    for sign in signs:
        free, taken = defaultdict[Hashable, deque[str]](deque), set(found.values())
        for id_, case in old.items():
            if id_ not in taken and (key := sign(id_, case)) is not None:
                free[key].append(id_)
        for id_, case in new.items():
            if id_ not in found and (equals := free.get(sign(id_, case))):
                found[id_] = equals.popleft()
    return found


def input_names(
    old: Mapping[str, Judged], new: Mapping[str, Judged]
) -> tuple[list[str], list[str]]:
    """A name for each of two releases' cases, given by id. `partners` share theirs."""
    seen = Counter[str]()

    def name(case: Judged) -> str:
        asked = _asked(case)
        seen[asked] += 1
        return digest(asked, seen[asked])

    names, old_ids = {id_: name(case) for id_, case in old.items()}, partners(old, new)
    later = [names[old_ids[id_]] if id_ in old_ids else name(case) for id_, case in new.items()]
    return list(names.values()), later


def input_keys(cases: Mapping[str, Judged]) -> dict[str, str]:
    """By id, a hash of each case's input, to pair it by once its texts are no longer at hand.

    Empty if the cases have no inputs to tell them apart.
    """
    asked = [_asked(case) for case in cases.values()]
    # One instruction may serve many contexts. Otherwise a release may fetch its own context.
    if len(set(asked)) < len(asked) / 2:
        whole = [f"{text}\n{x.context}" for text, x in zip(asked, cases.values(), strict=True)]
        asked = whole if len(set(whole)) > 2 * len(set(asked)) else asked
    if len(set(asked)) < 2:
        return {}
    keys, seen = {}, Counter[str]()
    for id_, text in zip(cases, asked, strict=True):
        key = blake2b(text.encode(), digest_size=6).hexdigest()
        keys[id_] = f"{key}-{seen[key]}" if key in seen else key
        seen[key] += 1
    return keys


def mostly_shared(old: Collection[str], new: Collection[str]) -> bool:
    """Whether two releases' keys or ids are those of one test suite."""
    return len(set(old).intersection(new)) > min(len(old), len(new)) / 2


def is_same_input(one: Judged, other: Judged) -> bool:
    return _asked(one) == _asked(other)


def _asked(case: Judged) -> str:
    return _folded(opening(case) or case.context or "")


def _question(case: Judged) -> tuple[str, ...]:
    """All that a case's output answers, without what the release itself said or did."""
    texts = case.texts
    asked = requests(texts) or [texts.get("input", "")]
    return *asked, texts.get("context", ""), texts.get("reference", "")


def _wording(case: Judged) -> tuple[tuple[str, str], ...]:
    return tuple((field, _folded(text)) for field, text in case.texts.items() if text)


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
