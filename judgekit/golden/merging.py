"""What lets two clones of a set merge with plain git.

Git keeps both sides' new lines of each file below. Their order then means nothing: the latest
entry wins by its time, and a case may come twice. Other records get a new file each time.
"""

from collections.abc import Iterable
from pathlib import Path

from judgekit.cases import Case
from judgekit.errors import MergeConflictError
from judgekit.files import read_text, write_text

_LINE_FILES = ("cases", "columns", "diagnoses", "history", "imported/*", "labels/*", "settled")
_RULES = [f"/{name}.jsonl merge=union" for name in _LINE_FILES]
_COMMENT = "# When two clones add lines to one of these files, git keeps both sides."


def attributes_file(folder: Path) -> Path:
    return folder / ".gitattributes"


def allow_merges(folder: Path) -> None:
    """Give a set its .gitattributes. A team's own rules there come last, and so win."""
    path = attributes_file(folder)
    present = read_text(path).splitlines() if path.exists() else []
    if missing := [rule for rule in _RULES if rule not in present]:
        write_text(path, "\n".join([_COMMENT, *missing, *present, ""]))


def distinct_cases(lines: Iterable[tuple[int, Case]], path: Path) -> list[Case]:
    """The cases of a file, of which two clones may each have added the same."""
    found: dict[str, tuple[int, Case]] = {}
    for line, case in lines:
        first_line, first = found.setdefault(case.id, (line, case))
        if first is not case:
            where = f"{path}, lines {first_line} and {line}"
            found[case.id] = first_line, _combined(first, case, where)
    return [case for _, case in found.values()]


def _combined(one: Case, other: Case, where: str) -> Case:
    """All that either line says. They may differ only in columns that judgekit never reads."""
    ours, theirs = (
        case.model_dump(exclude_none=True)
        for case in sorted((one, other), key=Case.model_dump_json)
    )
    differing = [
        name
        for name in Case.model_fields
        if (name in ours and name in theirs and ours[name] != theirs[name])
        or one.texts.get(name, "") != other.texts.get(name, "")
    ]
    if differing:
        raise MergeConflictError(
            f"{where}: the id {one.id!r} is used twice, with another {differing[0]}. After a git "
            "merge this is a merge conflict: delete the line that is wrong. If they are two "
            "cases, give each its own id."
        )
    return Case.model_validate(ours | theirs)
