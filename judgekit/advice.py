"""Naming a step or an option in advice: as a command in the terminal, and as Python elsewhere.

Library code writes each piece of advice once, in Python's names:

    f"Run {step('certify', probes=True)}."    Run `judgekit calibrate --probes`.
                                              Run `jk.certify(..., probes=True)`.
    f"Raise {option('max_calls')}."           Raise --max-calls.
                                              Raise `max_calls`.

Advice is worded when it is shown or raised, and is never stored.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from shlex import quote

_IN_TERMINAL = ContextVar("in_terminal", default=False)
# The set and the judge of the command that is running, as they were typed.
_SUBJECT: ContextVar[tuple[str, ...]] = ContextVar("subject", default=())

# Where the command line's name is not the Python name with hyphens.
_COMMANDS = {
    "certify": "calibrate",
    "check_certificate": "gate --check",
    "import_cases": "import",
    "new_judge": "new judge",
    "new_set": "new set",
    "write_sheet": "sheet",
    "Calibration.export": "export",
    "GoldenSet.keep_labels": "keep-labels",
    "Judge.run": "run",
}
# The commands that need nothing but the subject, and how many of its words they take.
_TAKES_SUBJECT = {
    "certify": 2,
    "check_certificate": 2,
    "explore": 2,
    "spot_check": 2,
    "tune": 2,
    "label": 1,
    "settle": 1,
}
_FLAGS = {
    "columns": "map",
    "criteria": "criterion",
    "jury": "with",
    "labels": "label",
    "pass_level": "pass",
    "scores": "score",
    "second": "second-judge",
}


@contextmanager
def in_terminal() -> Iterator[None]:
    """Word advice for the command line within this block."""
    token, subject = _IN_TERMINAL.set(True), _SUBJECT.set(())
    try:
        yield
    finally:
        _IN_TERMINAL.reset(token)
        _SUBJECT.reset(subject)


def name_subject(set_path: object, judge: object) -> None:
    """Complete the advised commands with this set and judge, so that they can be pasted."""
    _SUBJECT.set((str(set_path), str(judge)))


def subject() -> tuple[str, ...]:
    return _SUBJECT.get()


def is_in_terminal() -> bool:
    return _IN_TERMINAL.get()


def step(function: str, *words: object, **arguments: object) -> str:
    """A public function or its command. `words` follow the command, and Python leaves them out.

    Give the words wherever the advice is about another set or judge than the running command's.
    """
    if is_in_terminal():
        command = _COMMANDS.get(function, function.replace("_", "-"))
        words = words or _SUBJECT.get()[: _TAKES_SUBJECT.get(function, 0)]
        return f"`{' '.join(['judgekit', command, *map(_quoted, words), *_flags(arguments)])}`"
    given = f"(..., {', '.join(_keywords(arguments))})" if arguments else ""
    return f"`jk.{function}{given}`"


def option(name: str = "", /, **arguments: object) -> str:
    """An argument by its name alone, or arguments with their values."""
    if is_in_terminal():
        return _flag(name) if name else " ".join(_flags(arguments))
    return f"`{name or ', '.join(_keywords(arguments))}`"


def either(*, terminal: str, python: str) -> str:
    """For the rare advice whose two ways have nothing in common."""
    return terminal if is_in_terminal() else python


def _flag(name: str) -> str:
    return f"--{_FLAGS.get(name, name.replace('_', '-'))}"


def _flags(arguments: Mapping[str, object]) -> Iterator[str]:
    for name, value in arguments.items():
        match value:
            case bool():
                yield _flag(name) if value else _flag(name).replace("--", "--no-")
            case Mapping():
                yield from (f"{_flag(name)} {_quoted(f'{k}={v}')}" for k, v in value.items())
            case list() | tuple():
                yield f"{_flag(name)} {_quoted(','.join(map(str, value)))}"
            case _:
                yield f"{_flag(name)} {_quoted(value)}"


def _quoted(word: object) -> str:
    return quote(str(word))


def _keywords(arguments: Mapping[str, object]) -> Iterator[str]:
    for name, value in arguments.items():
        written = value if isinstance(value, bool) else json.dumps(value, ensure_ascii=False)
        yield f"{name}={written}"
