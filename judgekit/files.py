"""The one way in and out for files: decoding, parsing, validating and safe writing."""

import hashlib
import json
import os
import re
import tomllib
import uuid
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError
from pydantic_core import PydanticSerializationError

from judgekit.advice import option
from judgekit.errors import InputError, JudgekitWarning, MergeConflictError

FORMAT = 1
# Only for sets and verdicts that hold conversations or passages.
PARTS_FORMAT = 2
MAX_FILE_BYTES = 2_000_000_000
MAX_TEXT_CHARACTERS = 1_000_000
MAX_NESTING = 100

_CONFLICT_MARKER = re.compile(r"^(?:<{7,}|\|{7,}|={7,}|>{7,})(?: |\r?$)", re.MULTILINE)
_BARE_CR = re.compile(r"\r(?!\n)")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
# A quick first look, which passes over the pairs that spell emoji.
_MAYBE_UNPAIRED = re.compile(r"\\u(?i:d[89ab]..(?!\\ud[c-f])|d[c-f](?<![^\\]\\ud[89ab]..\\ud.))")
# An escaped backslash, a pair of surrogates, or else (as the group) half of a pair.
_JSON_ESCAPE = re.compile(r"(?i)\\(?:\\|ud[89ab]\w\w\\ud[c-f]\w\w|(ud[89a-f][0-9a-f]{2}))")

PathLike = str | os.PathLike[str]
Item = TypeVar("Item")
Model = TypeVar("Model", bound=BaseModel)


def _readable_format(newest: int, number: int) -> int:
    if number > newest:
        raise ValueError(
            f"format {number} is newer than this judgekit, which reads format {newest}. "
            "Upgrade judgekit"
        )
    return number


Format = Annotated[int, AfterValidator(partial(_readable_format, FORMAT))]
PartsFormat = Annotated[int, AfterValidator(partial(_readable_format, PARTS_FORMAT))]
# A list, or its only element written without the brackets.
Many = Annotated[
    tuple[Item, ...], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else [v])
]
# One of a few fixed words, in any letter case.
Keyword = Annotated[Item, BeforeValidator(lambda v: v.strip().lower() if isinstance(v, str) else v)]


class Settings(BaseModel):
    """A table that people write. An unknown key is refused, since it is most often a typo."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Record(BaseModel):
    """Something that judgekit stores. Keys that a later release adds are passed over."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class _SpelledFloat(float):
    """A JSON number that remembers its spelling, so that the id 1.10 never becomes 1.1."""

    spelling: str

    def __new__(cls, spelling: str) -> Self:
        number = super().__new__(cls, spelling)
        number.spelling = spelling
        return number

    def __str__(self) -> str:
        return self.spelling


_JSON = json.JSONDecoder(parse_float=_SpelledFloat)


@contextmanager
def reading(path: Path, encoding: str | None = None) -> Iterator[None]:
    """Refuse an oversized file, and turn a failure to open or decode it into a clear error."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: larger than the limit of 2 GB. Split it.")
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from None
    except UnicodeError:
        raise InputError(
            f"{path}: not {encoding or 'UTF-8'} text. Save it as UTF-8 or, for a table, name its "
            f"encoding, such as {option(encoding='cp1252')} or {option(encoding='utf-16')}."
        ) from None


def read_text(path: Path, encoding: str | None = None) -> str:
    """Return a file's text, with line ends as they were and without a byte-order mark."""
    with reading(path, encoding):
        try:
            return path.read_bytes().decode(encoding or "utf-8").removeprefix("\ufeff")
        except LookupError:
            raise InputError(f"{encoding!r} is not an encoding. Try cp1252 or utf-16.") from None


def encodable(text: str) -> str:
    """Put U+FFFD for half a character, as left by a cut through an emoji. No file can hold one."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def refuse_conflict(text: str, path: Path, line: int = 1) -> None:
    """Raise if text that starts on the given line of a file has one of git's conflict markers."""
    if marker := _CONFLICT_MARKER.search(text):
        line += text.count("\n", 0, marker.start())
        keep = "the lines of both sides" if path.suffix == ".jsonl" else "the side that is right"
        raise MergeConflictError(
            f"{path}, line {line}: an unresolved git merge conflict. Keep {keep}, delete the "
            "<<<<<<<, ======= and >>>>>>> lines, and `git add` the file."
        )


def read_merged_text(path: Path) -> str:
    """The text of a file that people edit, unless it holds an unfinished git merge."""
    text = read_text(path)
    # A row of = alone is an underline, so a conflict needs both of its outer markers.
    if (start := f"\n{text}".find("\n<<<<<<< ")) >= 0 and "\n>>>>>>> " in text[start:]:
        refuse_conflict(text[start:], path, text.count("\n", 0, start) + 1)
    return text


def read_toml(path: Path) -> dict[str, Any]:
    text = read_merged_text(path)  # A conflict inside a text of several lines is valid TOML.
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        # Markers are blamed only where the parser stopped.
        if place := re.search(r"at line (\d+)", str(error)):
            refuse_conflict(text.split("\n")[int(place[1]) - 1], path, int(place[1]))
        raise InputError(f"{path}: not valid TOML: {error}.") from None
    except RecursionError:
        raise InputError(f"{path}: nested deeper than the limit of {MAX_NESTING}.") from None


def parse_json(text: str, path: Path, line: int = 1) -> Any:
    """Parse JSON that starts on the given line of a file."""
    if _MAYBE_UNPAIRED.search(text):
        text = _JSON_ESCAPE.sub(lambda escape: r"\ufffd" if escape[1] else escape[0], text)
    try:
        value = _JSON.decode(text)
        too_deep = text.count("[") + text.count("{") > MAX_NESTING and _too_deep(value)
    except json.JSONDecodeError as error:
        refuse_conflict(text, path, line)
        place = f"line {line + error.lineno - 1}, column {error.colno}"
        raise InputError(f"{path}, {place}: not valid JSON: {error.msg}.") from None
    except ValueError:
        raise InputError(f"{path}, line {line}: a number has too many digits.") from None
    except RecursionError:
        too_deep = True
    if too_deep:
        raise InputError(f"{path}, line {line}: nested deeper than the limit of {MAX_NESTING}.")
    return value


def _too_deep(value: Any) -> bool:
    layer = [value]
    for _ in range(MAX_NESTING):
        layer = [
            child
            for parent in layer
            if isinstance(parent, dict | list)
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
    return bool(layer)


def json_lines(path: Path, encoding: str | None = None) -> Iterator[tuple[int, Any]]:
    """Yield the line number and value of each line that is not blank."""
    # str.splitlines would also split at U+2028 inside a text.
    for number, line in enumerate(_BARE_CR.sub("\n", read_text(path, encoding)).split("\n"), 1):
        if line and not line.isspace():
            yield number, parse_json(line, path, number)


def validate(model: type[Model], data: Any, where: object) -> Model:
    """Build a model from data, or say which keys are wrong at that place."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise invalid(error, where) from None


def invalid(error: ValidationError, where: object) -> InputError:
    problems = error.errors(include_input=False)
    # A newer format explains every other complaint, so it is the only one worth making.
    problems = [problem for problem in problems if problem["loc"] == ("format",)] or problems
    wording = {"extra_forbidden": "not a known key; check the spelling", "missing": "is missing"}
    lines = []
    for problem in problems[:5]:
        key = ".".join(map(str, problem["loc"]))
        cause = wording.get(problem["type"], problem["msg"].removeprefix("Value error, "))
        lines.append(f"{where}: {key}{': ' if key else ''}{cause.rstrip('.')}.")
    return InputError("\n".join(lines))


def read_record(model: type[Model], path: Path) -> Model:
    return validate(model, parse_json(read_text(path), path), path)


def write_record(path: Path, record: BaseModel) -> None:
    with writing(path):
        write_text(path, record.model_dump_json(indent=2) + "\n")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Make the file's folder, and turn a failure to write into a clear error."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}.") from None
    except (UnicodeEncodeError, PydanticSerializationError) as error:
        raise InputError(f"{path}: a value cannot be stored: {error}.") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a temporary file to write to. It takes the file's place only if the block succeeds."""
    temporary = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    with writing(path):
        try:
            yield temporary
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(text.encode())


def remove(*paths: Path) -> None:
    """Delete those of the files that exist."""
    for path in filter(Path.is_file, paths):
        with writing(path):
            path.unlink(missing_ok=True)


def read_log(
    model: type[Model], path: Path, *, matching: str | None = None
) -> list[tuple[int, Model]]:
    """The records of an append-only file, oldest first, with their line numbers.

    A missing file is empty. With the pattern `matching`, other lines are passed over unread.
    """
    if not path.exists():
        return []
    with reading(path):
        whole, torn = _split_torn_line(path.read_bytes())
        text = _BARE_CR.sub("\n", whole.decode("utf-8-sig"))
    if torn:
        message = f"{path}: the last line is half-written and was passed over."
        warnings.warn(message, JudgekitWarning, stacklevel=2)
    lines = _lines_matching(matching, text) if matching else enumerate(text.split("\n"), 1)
    return by_time(
        (number, validate(model, parse_json(line, path, number), f"{path}, line {number}"))
        for number, line in lines
        if line.strip()
    )


def _lines_matching(pattern: str, text: str) -> Iterator[tuple[int, str]]:
    number, counted = 1, 0
    for match in re.finditer(f"(?:{pattern}).*", text):
        start = text.rfind("\n", 0, match.start()) + 1
        number, counted = number + text.count("\n", counted, start), start
        yield number, text[start : match.end()]


def by_time(lines: Iterable[tuple[Item, Model]]) -> list[tuple[Item, Model]]:
    """Sort records, as a merge may leave any order.

    One with no `time`, or that is not `ordered_by_time`, follows all the records above it.
    """
    latest, timed = datetime.min.replace(tzinfo=UTC), []
    for line in lines:
        time = getattr(line[1], "ordered_by_time", True) and getattr(line[1], "time", None)
        latest = max(latest, time or latest)
        timed.append((time or latest, line))
    return [line for _, line in sorted(timed, key=itemgetter(0))]


def append_log(path: Path, records: Iterable[BaseModel]) -> None:
    """Add records to an append-only file, and return only when they are on disk."""
    with writing(path):
        lines = "".join(record.model_dump_json(exclude_none=True) + "\n" for record in records)
    with writing(path), path.open("a+b") as log:
        log.seek(max(log.seek(0, os.SEEK_END) - 1, 0))
        if log.read() not in (b"", b"\n"):
            log.seek(0)
            whole, torn = _split_torn_line(log.read())
            if torn:
                with path.with_suffix(".torn").open("ab") as set_aside:
                    set_aside.write(torn + b"\n")
                log.truncate(len(whole))
            else:
                lines = "\n" + lines
        log.write(lines.encode())
        log.flush()
        os.fsync(log.fileno())


def _split_torn_line(content: bytes) -> tuple[bytes, bytes]:
    """Separate what a crash in mid-write leaves: a last line that is neither ended nor JSON."""
    start = max(content.rfind(b"\n"), content.rfind(b"\r")) + 1
    try:
        json.loads(content[start:].strip() or b"{}")
    except (ValueError, RecursionError):
        return content[:start], content[start:]
    return content, b""


def digest(*parts: Any) -> str:
    """A short hash of JSON values. Stored files hold these, so the recipe must never change."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


def now() -> datetime:
    return datetime.now(UTC)
