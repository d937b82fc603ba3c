"""Reading a set's labels, decisions or diagnoses, and telling which of them still count."""

import re
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Generic, TypeVar

from judgekit.cases import Case
from judgekit.errors import JudgekitWarning
from judgekit.files import by_time, read_log
from judgekit.golden.labels import Decision, Entry, Key, Label
from judgekit.golden.wordings import Wording
from judgekit.rubric import Rubric

EntryKind = TypeVar("EntryKind", bound=Entry)
# A file and a line in it.
Place = tuple[Path, int]


@dataclass
class Log(Generic[EntryKind]):
    """The latest entry for each case and criterion is `current`, or `stale` after an edit."""

    current: dict[Key, EntryKind] = field(default_factory=dict)
    stale: dict[Key, EntryKind] = field(default_factory=dict)
    # Earlier entries on the case and criterion as they read now, oldest first.
    superseded: list[EntryKind] = field(default_factory=list)
    # Of the stale entries whose case is unchanged, the hash of the wording that they had.
    reworded: dict[Key, str] = field(default_factory=dict)


def read_entries(
    kind: type[EntryKind], files: Sequence[Path], case: str | None = None
) -> list[tuple[Place, EntryKind]]:
    """The entries of some files, oldest first. Given a `case`, other lines are not even parsed."""
    # An id with an escape in it may be another spelling of this one.
    pattern = case and rf'"case"\s*:\s*"?\s*(?:{re.escape(case)}\s*[",}}]|[^"\\\n]*+\\)'
    lines = [
        ((file, line), entry)
        for file in files
        for line, entry in read_log(kind, file, matching=pattern)
        if case in (None, entry.case)
    ]
    return by_time(lines) if len(files) > 1 else lines


def latest_times(lines: Sequence[tuple[Place, Entry]]) -> dict[Key, datetime]:
    return {entry.key: entry.time for _, entry in lines if entry.time}


def sort_out(
    lines: Sequence[tuple[Place, EntryKind]],
    folder: Path,
    rubric: Rubric,
    cases: Mapping[str, Case],
) -> Log[EntryKind]:
    """Hold entries against the set's rubric and cases as they read now."""
    log, last = Log[EntryKind](), {entry.key: place for place, entry in lines}
    reworded = _reworded(lines, folder, rubric)
    for place, entry in lines:
        case, criterion = cases.get(entry.case), rubric.criteria.get(entry.criterion)
        is_last = last[entry.key] == place
        if case is None or criterion is None:
            # What judgekit stamped outlives a removed case. Anything else is a typo.
            if is_last and entry.case_hash is None:
                _warn_unmatched(place, entry, case is None)
            continue
        edited = entry.case_hash is not None and entry.case_hash != case.digest
        if edited or place in reworded:
            if is_last:
                log.stale[entry.key] = entry
                if not edited:
                    log.reworded[entry.key] = reworded[place]
            continue
        typed = entry.level if isinstance(entry, Label | Decision) else None
        if typed is not None and typed not in criterion.levels:
            if not (is_last or criterion.find_level(typed)):
                continue
            entry = entry.model_copy(update={"level": criterion.level(typed, _where(place))})
        if is_last:
            log.current[entry.key] = entry
        else:
            log.superseded.append(entry)
    return log


def _reworded(
    lines: Sequence[tuple[Place, Entry]], folder: Path, rubric: Rubric
) -> dict[Place, str]:
    """The lines that were written under another wording of their criterion, with its hash."""
    by_criterion: dict[str, dict[Place, Entry]] = defaultdict(dict)
    for place, entry in lines:
        by_criterion[entry.criterion][place] = entry
    found = {}
    for name in by_criterion.keys() & rubric.criteria.keys():
        wording, entries = Wording(folder, rubric[name]), by_criterion[name]
        for place, stamped in zip(entries, wording.stamped(list(entries.values())), strict=True):
            if stamped and not wording.matches(stamped):
                found[place] = stamped
    return found


def _warn_unmatched(place: Place, entry: Entry, case_is_unknown: bool) -> None:
    unknown = f"case {entry.case!r}" if case_is_unknown else f"criterion {entry.criterion!r}"
    message = f"{_where(place)}: the set has no {unknown}, so this line is not used."
    warnings.warn(message, JudgekitWarning, stacklevel=2)


def _where(place: Place) -> str:
    return f"{place[0]}, line {place[1]}"
