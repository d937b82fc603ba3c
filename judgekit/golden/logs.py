"""Reading a set's labels, decisions or diagnoses, and telling which of them still count."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar

from judgekit.errors import InputError, JudgekitWarning
from judgekit.files import read_log
from judgekit.golden.labels import Decision, Entry, Key, Label
from judgekit.golden.ledger import FirstWording

if TYPE_CHECKING:
    from judgekit.golden.golden_set import GoldenSet

EntryKind = TypeVar("EntryKind", bound=Entry)


@dataclass
class Log(Generic[EntryKind]):
    """The last entry for each case and criterion is `current`, or `stale` after an edit."""

    current: dict[Key, EntryKind] = field(default_factory=dict)
    stale: dict[Key, EntryKind] = field(default_factory=dict)
    # Earlier entries on the case and criterion as they read now, oldest first.
    superseded: list[EntryKind] = field(default_factory=list)


def read_entries(golden: "GoldenSet", kind: type[EntryKind], path: Path) -> Log[EntryKind]:
    """The entries of a file on the cases and criteria that still exist."""
    lines, log = read_log(kind, path), Log[EntryKind]()
    last = {entry.key: line for line, entry in lines}
    wordings = _first_wordings(golden, [entry for _, entry in lines if _awaits_wording(entry)])
    for line, entry in lines:
        case, criterion = golden.by_id.get(entry.case), golden.rubric.criteria.get(entry.criterion)
        is_last = last[entry.key] == line
        if case is None or criterion is None:
            # What judgekit stamped outlives a removed case. Anything else is a typo.
            if is_last and entry.case_hash is None:
                _warn_unmatched(f"{path}, line {line}", entry, case is None)
            continue
        wording = entry.criterion_hash
        if entry.time and _awaits_wording(entry):
            since = (each.subject for each in wordings[entry.criterion] if each.time >= entry.time)
            wording = next(since, None)
        edited = entry.case_hash is not None and entry.case_hash != case.digest
        if edited or wording not in (None, criterion.digest):
            if is_last:
                log.stale[entry.key] = entry
            continue
        typed = entry.level if isinstance(entry, Label | Decision) else None
        if typed is not None and typed not in criterion.levels:
            if not (is_last or criterion.find_level(typed)):
                continue
            level = criterion.level(typed, f"{path}, line {line}")
            entry = entry.model_copy(update={"level": level})
        if is_last:
            log.current[entry.key] = entry
        else:
            log.superseded.append(entry)
    return log


def _awaits_wording(entry: Entry) -> bool:
    """Whether judgekit stamped it while its criterion was still a placeholder."""
    return entry.criterion_hash is None and entry.case_hash is not None


def _first_wordings(golden: "GoldenSet", entries: list[Entry]) -> dict[str, list[FirstWording]]:
    """Bind such entries to the first real wording that they are read under."""
    wordings = {}
    for name in {entry.criterion for entry in entries} & golden.rubric.criteria.keys():
        known = wordings[name] = FirstWording.find(golden.path, name)
        latest = max((e.time for e in entries if e.time and e.criterion == name), default=None)
        criterion = golden.rubric[name]
        if latest and not criterion.unwritten and not (known and known[-1].time >= latest):
            known.append(FirstWording(time=latest, criterion=name, subject=criterion.digest))
            with suppress(InputError):  # A read-only set must still open.
                known[-1].save(golden.path)
    return wordings


def _warn_unmatched(where: str, entry: Entry, case_is_unknown: bool) -> None:
    unknown = f"case {entry.case!r}" if case_is_unknown else f"criterion {entry.criterion!r}"
    message = f"{where}: the set has no {unknown}, so this line is not used."
    warnings.warn(message, JudgekitWarning, stacklevel=2)
