"""Writing judge files that a person can read and review: a new one, and a saved edit."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit

from judgekit import workspace
from judgekit.advice import option
from judgekit.errors import InputError
from judgekit.files import FORMAT, PathLike, read_text, read_toml, validate, write_text
from judgekit.judging.judge import Judge
from judgekit.judging.model_names import EMBEDDED_MODEL
from judgekit.judging.settings import JudgeSettings
from judgekit.migrate import judge_document

Keys = dict[str, Any]


def new_judge(
    set_path: PathLike,
    name: str,
    *,
    model: str = EMBEDDED_MODEL,
    base_url: str | None = None,
    update: bool = False,
) -> Judge:
    """Write a commented judge file to start from, as judges/<name>.toml in a set's folder.

    Args:
        set_path: The set's folder.
        name: The judge's name, which is also the file's.
        model: The provider and the model. By default, a small one that runs on this machine.
        base_url: The server's address, if it is not the provider's usual one.
        update: If the file exists, give it this model and address, and keep the rest of it. A
            model or an address that was changed by hand is never overwritten.
    """
    path = workspace.locate(set_path) / "judges" / f"{workspace.file_name(name, 'judge')}.toml"
    wanted = Judge.create(model, name=name, base_url=base_url)
    if not path.exists():
        write_text(path, _starter(wanted))
    elif not update:
        raise InputError(f"{path} exists already. Edit it, or choose another name.")
    elif _aim(present := Judge.open(path)) != _aim(wanted):
        write_text(path, _aimed_at(wanted, present, path))
    return Judge.open(path)


def _starter(judge: Judge) -> str:
    model = json.dumps(judge.settings.model, ensure_ascii=False)
    return (
        f"{_stamp(judge)}format = {FORMAT}\n\n"
        "# provider/model. Name a dated version if there is one: an alias can change under you.\n"
        f"model = {model}\n\n{judge.backend().starter()}"
    )


def _aim(judge: Judge) -> str:
    return " at ".join(filter(None, (judge.settings.model, judge.settings.base_url)))


def _stamp(judge: Judge) -> str:
    """A comment by which a later update can tell whether a person has changed these two keys."""
    return f"# Started for {_aim(judge)}\n"


def _aimed_at(wanted: Judge, present: Judge, path: Path) -> str:
    """The present judge's file, with the wanted model and address."""
    text, new, old = read_text(path).replace("\r\n", "\n"), wanted.settings, present.settings
    if _stamp(present) not in text:
        raise InputError(
            f"{path} names {_aim(present)}, but {_aim(wanted)} is asked for. Write the one that "
            "you mean in both places, or choose another name for the judge."
        )
    untouched = Judge.create(old.model, base_url=old.base_url)
    if text == _starter(untouched):
        return _starter(wanted)
    changes: Keys = {"model": new.model, "base_url": new.base_url}
    if old.temperature == untouched.settings.temperature:
        changes["temperature"] = new.temperature
    document = tomlkit.parse(text.replace(_stamp(present), _stamp(wanted)))
    _update(document, _keys(old), _keys(present.edited(**changes).settings))
    return document.as_string()


def save_judge(judge: Judge, path: Path, *, replace: bool, comment: str | None) -> None:
    """Write the judge to `path`, unless that file holds the same judge already."""
    if judge.function or (judge.kind == "function" and path.parent != judge.folder.resolve()):
        raise InputError(
            f"{judge.name} is a function, which a judge file only names. Put it in a Python file "
            f'in {path.parent}, and write model = "python/FILE.py:FUNCTION" in {path.name}.'
        )
    if holds(path, judge):
        return
    if path.exists() and not replace:
        raise InputError(
            f"{path} holds a different judge. Choose another name, or overwrite it with "
            f"{option(replace=True)}, which can make its certificate stale."
        )
    settings = _as_seen_from(path.parent, judge)
    document, before = tomlkit.document().add("format", FORMAT), {}
    if judge.path:
        with suppress(InputError):  # If the original is gone or broken, only comments are lost.
            before, document = _keys(_read(judge.path)), tomlkit.parse(read_text(judge.path))
    judge_document(document)
    _update(document, before, _keys(settings))
    text = "".join(f"# {line}\n" for line in (comment or "").splitlines()) + document.as_string()
    if _meaning(validate(JudgeSettings, tomlkit.parse(text).unwrap(), path)) != _meaning(settings):
        raise InputError(
            f"{judge.name} cannot be saved, as a judge file has no way to say None. Leave that "
            'setting out or, to turn off a text for one criterion, set it to "".'
        )
    write_text(path, text)


def holds(path: Path, judge: Judge) -> bool:
    """Whether a file says just what this judge's file would."""
    with suppress(InputError):
        return _meaning(_read(path)) == _meaning(_as_seen_from(path.parent, judge))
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


def _as_seen_from(folder: Path, judge: Judge) -> JudgeSettings:
    """The settings, with the files that they name spelled so that another folder finds them."""
    if folder == judge.folder.resolve():
        return judge.settings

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
