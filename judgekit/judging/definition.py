"""What defines a judge: its settings, and the folder in which the files that they name are."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from judgekit import workspace
from judgekit.advice import step
from judgekit.cases import Case
from judgekit.errors import InputError, choices
from judgekit.files import PathLike, read_toml, validate
from judgekit.judging.settings import JudgeSettings
from judgekit.judging.signals import OWN
from judgekit.rubric import Criterion

JudgeFunction = Callable[[Case, Criterion], Any]


class Definition:
    """The part of a `Judge` that the kinds and the runner need."""

    def __init__(
        self,
        settings: JudgeSettings,
        name: str,
        path: Path | None = None,
        function: JudgeFunction | None = None,
    ) -> None:
        self.settings, self.name = settings, workspace.file_name(name, "judge")
        self.path, self.function = path, function
        self.folder = path.parent if path else Path.cwd()

    @classmethod
    def open(cls, path: PathLike, *, within: PathLike | None = None) -> Self:
        """Read a judge file.

        Args:
            path: The file or, with `within`, the judge's name.
            within: A set's folder, in whose judges/ the name is looked for.
        """
        file = workspace.locate(path)
        if within is not None:
            file = _find(str(path), Path(within) / "judges")
        return cls(validate(JudgeSettings, read_toml(file), file), file.stem, file.resolve())

    def second(self) -> Self | None:
        """The stronger judge of a cascade, or None if this judge is no cascade."""
        if self.settings.escalate_to is None:
            return None
        second = self.open(_find(self.settings.escalate_to, self.folder))
        if second.settings.escalate_to:
            raise InputError(f"{second.path}: a cascade's second judge cannot escalate in turn.")
        if second.settings.fits:
            raise InputError(f"{second.path}: a cascade's second judge cannot be a fitted one.")
        return second

    def jury(self) -> dict[str, Self]:
        """The other judges that a fitted judge weighs, by the names that its weights give them."""
        names = sorted({name for fit in self.settings.fits for name in fit.judges} - {OWN})
        return {name: self.open(_find(name, self.folder)).as_juror() for name in names}

    def as_juror(self) -> Self:
        """Refuse a judge that asks others in turn, which could go round in a circle."""
        if self.settings.escalate_to or self.settings.fits:
            raise InputError(
                f"{self.path or self.name}: a cascade or a fitted judge cannot sit on a jury. "
                "Offer the judges that it is made of."
            )
        return self

    @property
    def scores_name(self) -> str:
        """The name under which an outside judge's scores are imported."""
        return self.settings.scores_of or self.name


def _find(name: str, folder: Path) -> Path:
    for file in (folder / f"{name}.toml", folder / name, workspace.locate(name)):
        if file.is_file():
            return file
    known = sorted(file.stem for file in folder.glob("*.toml"))
    raise InputError(
        f"There is no judge {name!r} in {folder}. {choices(name, known)} "
        f"{step('new_judge')} makes one."
    )
