"""Where things live: the workspace, its reports and cache, and what ships with judgekit."""

import re
import shutil
import unicodedata
from pathlib import Path

from judgekit.errors import InputError
from judgekit.files import PathLike, remove, write_text, writing

_PACKAGE = Path(__file__).parent
# A wheel carries notebooks/ and golden/ inside the package; a clone has them beside it.
BUNDLED = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent

_LEFT_BY_RUNS = ("certificates", "ledger", "spot-checks", "history.jsonl", "*-tuned*", ".ipynb*")


def root() -> Path:
    """The nearest folder at or above the working directory that holds golden/, else that one."""
    here = Path.cwd()
    return next((folder for folder in (here, *here.parents) if (folder / "golden").is_dir()), here)


def locate(path: PathLike) -> Path:
    """A path as given or, if nothing is there, from the workspace: notebooks run a folder down."""
    path = Path(path).expanduser()
    return path if path.exists() or not (root() / path).exists() else root() / path


def scratch(*parts: str) -> Path:
    """A place in the disposable .judgekit/ folder."""
    return _untracked(root() / ".judgekit").joinpath(*parts)


def reports(set_name: str, judge_name: str) -> Path:
    return _untracked(root() / "reports" / set_name) / judge_name


def _untracked(folder: Path) -> Path:
    """A folder for users' texts, which keeps itself out of git wherever the workspace lies."""
    if not (folder / ".gitignore").exists():
        write_text(folder / ".gitignore", "*\n")
    return folder


def run_file(set_name: str, judge_name: str) -> Path:
    """Where a judge's last verdicts on a file of outputs are kept, for a draw to go by."""
    return reports(set_name, judge_name) / "run" / "verdicts.jsonl"


def discard_report(folder: Path) -> None:
    """Delete an earlier report, so that it cannot pass for that of the run that follows."""
    remove(folder / "report.ipynb", folder / "report.html")


def file_name(name: str, kind: str) -> str:
    """Check a rater's, judge's or run's name, which becomes a file's name on any system."""
    name = unicodedata.normalize("NFC", name.strip())
    reserved = re.fullmatch(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?", name)
    # Many scripts write their vowels as marks, which `\w` does not match.
    letters = "".join(each for each in name if not unicodedata.category(each).startswith("M"))
    if reserved or not re.fullmatch(r"\w[\w .@+'\u200c\u200d-]{0,99}(?<!\.)", letters):
        raise InputError(
            f"{name!r} cannot be a {kind}'s name, which is also a file's. "
            "Use letters, digits, spaces and . _ - @ + '"
        )
    return name


def example(name: str) -> Path:
    """The folder of an example set in this workspace, copied there on first use.

    Args:
        name: "support-replies", "answer-pairs", "error-messages", "invoice-extraction",
            "agent-runs" or "two-releases".
    """
    return _copy_missing(BUNDLED / "golden" / name, root() / "golden" / name)


def init(folder: PathLike) -> Path:
    """Make a workspace with the notebooks and the example sets. Existing files are left alone.

    Args:
        folder: Where to make it.
    """
    folder = Path(folder)
    for kind in ("notebooks", "golden"):
        for source in sorted((BUNDLED / kind).glob("[!.]*")):
            _copy_missing(source, folder / kind / source.name)
    return folder


def _copy_missing(source: Path, target: Path) -> Path:
    if not source.exists():
        raise InputError(f"judgekit ships no {source.name!r}.")
    if not target.exists():
        with writing(target):
            if source.is_dir():
                shutil.copytree(source, target, ignore=shutil.ignore_patterns(*_LEFT_BY_RUNS))
            else:
                shutil.copyfile(source, target)
    return target
