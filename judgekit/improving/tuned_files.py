"""The file of a tuned judge: the original, with new settings in its criteria's tables."""

from itertools import count
from pathlib import Path

from judgekit import workspace
from judgekit.errors import InputError
from judgekit.files import read_text, validate
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.judge import Judge
from judgekit.judging.saving import holds
from judgekit.judging.settings import JudgeSettings

_COMMENT = "Made from {} by `judgekit tune`: see the criteria with a fit or with tuned_on."


def unfitted(judge: Judge) -> Judge:
    """The judge without what an earlier fit gave it, since that fit has seen the labels."""
    data = judge.settings.model_dump(exclude_unset=True)
    for table in (data, *data.get("criteria", {}).values()):
        fitted = ("thresholds", "tuned_on", "out_of_fold") if table.get("out_of_fold") else ()
        for key in ("fit", *fitted):
            table.pop(key, None)
    return Judge(validate(JudgeSettings, data, judge.name), judge.name, judge.path, judge.function)


def check_name(golden: GoldenSet, judge: Judge, name: str | None) -> None:
    """Refuse a name that is taken, before any call, unless this may be a rerun."""
    path = _file(golden, judge, name) if name else None
    if path and path.exists() and _COMMENT.format(judge.name) not in read_text(path):
        raise _taken(path)


def save_tuned(golden: GoldenSet, judge: Judge, name: str | None) -> Judge:
    """The judge in a new file, unless one holds just the same already."""
    if judge.function:  # No file can name it.
        return Judge(judge.settings, name or f"{judge.name}-tuned", function=judge.function)
    if not judge.kind.first.can_be_called:
        judge = judge.edited(scores_of=judge.scores_name)
    if judge.path and not name and holds(judge.path, judge):
        return Judge.open(judge.path)
    names = [name] if name else (f"{judge.name}-tuned{f'-{n}' * (n > 1)}" for n in count(1))
    for path in (_file(golden, judge, each) for each in names):
        if not path.exists() or holds(path, judge):
            within = None if judge.path else golden.path
            return judge.save(path.stem, within=within, comment=_COMMENT.format(judge.name))
    raise _taken(path)


def _file(golden: GoldenSet, judge: Judge, name: str) -> Path:
    """Beside the original, so that the files which it names are still found."""
    folder = judge.folder if judge.path else golden.path / "judges"
    return folder.resolve() / f"{workspace.file_name(name, 'judge')}.toml"


def _taken(path: Path) -> InputError:
    return InputError(f"{path} exists already. Choose another name.")
