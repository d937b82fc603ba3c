"""Writing a judge as a file that a person can read and review."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit

from judgekit.advice import option
from judgekit.errors import InputError
from judgekit.files import FORMAT, read_text, read_toml, validate, write_text
from judgekit.judging.definition import Definition
from judgekit.judging.resolving import kind_of_judge
from judgekit.judging.settings import JudgeSettings

Keys = dict[str, Any]


def save_judge(judge: Definition, path: Path, *, replace: bool, comment: str | None) -> None:
    """Write the judge to `path`, unless that file holds the same judge already."""
    moves = path.parent != judge.folder.resolve()
    if judge.function or (moves and kind_of_judge(judge).code(judge)):
        raise InputError(
            f"{judge.name} is a function, which a judge file only names. Put it in a Python file "
            f'in {path.parent}, and write model = "python/FILE.py:FUNCTION" in {path.name}.'
        )
    settings = _as_seen_from(path.parent, judge) if moves else judge.settings
    if path.exists():
        if holds(path, judge):
            return
        if not replace:
            raise InputError(
                f"{path} holds a different judge. Choose another name, or overwrite it with "
                f"{option(replace=True)}, which can make its certificate stale."
            )
    document, before = tomlkit.document().add("format", FORMAT), {}
    if judge.path:
        with suppress(InputError):  # If the original is gone or broken, only comments are lost.
            before, document = _keys(_read(judge.path)), tomlkit.parse(read_text(judge.path))
    _update(document, before, _keys(settings))
    text = "".join(f"# {line}\n" for line in (comment or "").splitlines()) + document.as_string()
    if _meaning(validate(JudgeSettings, tomlkit.parse(text).unwrap(), path)) != _meaning(settings):
        raise InputError(
            f"{judge.name} cannot be saved, as a judge file has no way to say None. Leave that "
            'setting out or, to turn off a text for one criterion, set it to "".'
        )
    write_text(path, text)


def holds(path: Path, judge: Definition) -> bool:
    """Whether a file says just what this judge's file would."""
    moves = path.parent != judge.folder.resolve()
    with suppress(InputError):
        settings = _as_seen_from(path.parent, judge) if moves else judge.settings
        return _meaning(_read(path)) == _meaning(settings)
    return False


def _read(path: Path) -> JudgeSettings:
    return validate(JudgeSettings, read_toml(path), path)


def _keys(settings: JudgeSettings) -> Keys:
    return settings.model_dump(mode="json", exclude_unset=True, exclude_none=True)


def _meaning(settings: JudgeSettings) -> object:
    """The same for two files that differ only in spelling out defaults, or in layout."""
    criteria = {name: settings.for_criterion(name).model_dump() for name in settings.criteria}
    # The order within `extra`'s tables is part of the fingerprint.
    extra = json.dumps(sorted(settings.extra.items()))
    return settings.model_dump(exclude={"criteria"}), criteria, extra


def _as_seen_from(folder: Path, judge: Definition) -> JudgeSettings:
    """The settings, with the files that they name spelled so that another folder finds them."""

    def relative(file: Path) -> str:
        return Path(os.path.relpath(file.resolve(), folder)).as_posix()

    keys = judge.settings.model_dump(exclude_unset=True)
    for table in (keys, *keys.get("criteria", {}).values()):
        if table.get("prompt_file"):
            table["prompt_file"] = relative(judge.folder / table["prompt_file"])
    if (second := judge.second()) and second.path:
        keys["escalate_to"] = relative(second.path).removesuffix(".toml")
    return validate(JudgeSettings, keys, judge.name)


def _update(table: Any, before: Keys, after: Keys) -> None:
    """Touch only the keys that changed, so that the others keep their comments."""
    for key in before.keys() - after.keys():
        del table[key]
    for key, value in after.items():
        if key == "criteria" and value:
            criteria = table.setdefault(key, tomlkit.table(is_super_table=True))
            for name in before.get(key, {}).keys() - value.keys():
                del criteria[name]
            for name, own in value.items():
                earlier = before.get(key, {}).get(name, {})
                _update(criteria.setdefault(name, tomlkit.table()), earlier, own)
        elif json.dumps(value) != json.dumps(before.get(key)):
            table[key] = value if key in ("examples", "fit") else _item(value)


def _item(value: Any) -> Any:
    """Long texts keep their lines, and tables are inline, which keeps their keys in order."""
    if isinstance(value, str) and "\n" in value.strip() and "\r" not in value:
        return tomlkit.string(value, multiline=True)
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: _item(each) for key, each in value.items() if each is not None})
        return table
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(_item(each) for each in value if each is not None)
        return array
    return value
