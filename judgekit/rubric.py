"""What is judged: criteria, each with a few defined levels."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, Self, get_args

from pydantic import ConfigDict, Field, model_validator

from judgekit.advice import step
from judgekit.conversations.judged import Scope
from judgekit.errors import InputError, choices
from judgekit.files import Keyword, Settings, digest
from judgekit.levels import level_key
from judgekit.modes import PAIR_LEVELS, Mode

PLACEHOLDER = "TODO"
MAX_LEVELS = 5

# Keys of golden.toml that would be taken for a level if typed below the levels.
_CRITERION_KEYS = ("definition", "excludes", "pass", "judges", "allow_empty")
_SET_KEYS = ("mode", "owner", "reviewed")


class Criterion(Settings):
    """One quality to be judged.

    Args:
        name: What the set calls it.
        definition: What is being judged, in a sentence.
        excludes: What to disregard.
        levels: Two to five names, from worst to best, each with its meaning.
        pass_level: The lowest level that passes. In golden.toml it is called `pass`.
        judges: In a conversation, whether the "last_reply" is judged or the whole "conversation".
        allow_empty: Whether an empty output may pass a release check.
    """

    model_config = ConfigDict(populate_by_name=True)

    name: str = Field(pattern=r"^\w[\w .-]*$", max_length=64)
    definition: str
    excludes: str | None = None
    levels: dict[str, str]
    pass_level: str | None = Field(None, alias="pass", coerce_numbers_to_str=True)
    judges: Keyword[Scope] = Field("last_reply", exclude_if=lambda scope: scope == "last_reply")
    allow_empty: bool = Field(False, exclude_if=lambda allowed: not allowed)

    @model_validator(mode="before")
    @classmethod
    def _check_table(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        if "scale" in data or not isinstance(levels := data.get("levels"), dict):
            raise ValueError(
                f"needs a table of 2 to {MAX_LEVELS} levels, worst to best, each written as "
                'name = "what it means". On a bare scale, every rater and judge invents their '
                "own meaning for each step"
            )
        # In TOML, every line below a table's heading belongs to that table.
        for key, value in levels.items() if len(levels) > 2 else ():
            names_a_level = level_key(value) in {level_key(n) for n in levels if n != key}
            may_be_a_level = {"pass": not names_a_level, "judges": value not in get_args(Scope)}
            if key in (*_CRITERION_KEYS, *_SET_KEYS) and not may_be_a_level.get(key):
                place = "to the top of the file" if key in _SET_KEYS else "above their heading"
                raise ValueError(
                    f"`{key} = …` stands among the levels, so it would count as one. Move the "
                    f"line {place} or, if it is a level, write it as {key.title()}"
                )
        return data

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.definition.strip():
            raise ValueError("has no definition. Say in a sentence what is being judged")
        if not 2 <= len(self.levels) <= MAX_LEVELS:
            raise ValueError(
                f"has {len(self.levels)} level(s); use 2 to {MAX_LEVELS}. Neither people nor "
                "judges tell a 6 from a 7 the same way twice, so a long scale measures noise"
            )
        for level, meaning in self.levels.items():
            if not level.strip() or not meaning.strip():
                raise ValueError(
                    f"level {level!r} is undefined. Describe it, or each rater will guess"
                )
        if len(self._by_key) < len(self.levels):
            raise ValueError("two levels differ only in letter case, spacing or number format")
        if self.pass_level is not None:
            passing = self.find_level(self.pass_level)
            if passing is None:
                advice = choices(self.pass_level, self.levels)
                raise ValueError(f"pass = {self.pass_level!r} is not a level. {advice}")
            if self.rank(passing) == 0:
                raise ValueError(
                    f"pass = {passing!r} is the worst level, so nothing could fail. "
                    "List the levels from worst to best"
                )
        return self

    @cached_property
    def _by_key(self) -> dict[str, str]:
        return {level_key(level): level for level in self.levels}

    @cached_property
    def digest(self) -> str:
        """Changes with all that a rater or a judge reads, which leaves out what passes."""
        return self._digest(lambda text: text)

    @cached_property
    def single_spaced_digest(self) -> str:
        """The same for two wordings that differ only in white space."""
        return self._digest(lambda text: " ".join(text.split()))

    def _digest(self, spaced: Callable[[str], str]) -> str:
        """Labels hold this hash, so the recipe must never change."""
        levels = [(level, spaced(meaning)) for level, meaning in self.levels.items()]
        scope = () if self.judges == "last_reply" else (self.judges,)
        excludes = self.excludes and spaced(self.excludes)
        return digest(spaced(self.definition), excludes, levels, *scope)

    @cached_property
    def passing(self) -> tuple[str, ...]:
        """The levels that count as a pass, if there is a pass line."""
        if self.pass_level is None:
            return ()
        return tuple(self.levels)[self.rank(self.level(self.pass_level)) :]

    @property
    def ordered(self) -> bool:
        """Whether a higher level is a better one. A pair's levels only name a side."""
        return self.levels != PAIR_LEVELS

    @property
    def unwritten(self) -> bool:
        """Whether a placeholder still stands for the definition or a level's meaning."""
        texts = (self.definition, *self.levels.values())
        return any(text.startswith(PLACEHOLDER) for text in texts)

    def find_level(self, value: object) -> str | None:
        """The declared level that `value` spells, in any letter case or spacing, or None."""
        if isinstance(value, str) and value in self.levels:
            return value
        return self._by_key.get(level_key(value))

    def level(self, value: object, where: object = None) -> str:
        """The level that `value` spells. Any other is an error, which names the place `where`."""
        if (level := self.find_level(value)) is None:
            raise InputError(
                f"{f'{where}: ' if where else ''}{str(value)[:80]!r} is not a level of "
                f"{self.name}. {choices(str(value), self.levels)}"
            )
        return level

    def rank(self, level: str) -> int:
        """The position of `level`, from 0 for the worst."""
        return list(self.levels).index(level)


class Rubric(Settings):
    """What a set's raters and judges go by.

    Args:
        mode: Whether outputs are judged alone ("pointwise"), in pairs ("pairwise") or against an
            expected answer ("reference").
        criteria: Each `Criterion`, by its name.
    """

    mode: Keyword[Mode] = Mode.POINTWISE
    criteria: dict[str, Criterion] = Field(default_factory=dict)
    _left_out: frozenset[str] = frozenset()

    @model_validator(mode="before")
    @classmethod
    def _complete_criteria(cls, data: Any) -> Any:
        if not isinstance(data, dict) or not isinstance(data.get("criteria"), dict):
            return data
        criteria = dict(data["criteria"])
        compares = str(data.get("mode")).strip().lower() == Mode.PAIRWISE
        for name, table in criteria.items():
            if not isinstance(table, dict):
                continue
            criteria[name] = {**table, "name": name}
            if compares:
                if table.get("levels", PAIR_LEVELS) != PAIR_LEVELS or table.get("pass"):
                    raise ValueError(
                        f"criteria.{name}: a pairwise criterion takes no levels and no pass "
                        "line; its levels are always a, tie and b"
                    )
                criteria[name]["levels"] = PAIR_LEVELS
        return {**data, "criteria": criteria}

    def __getitem__(self, name: str) -> Criterion:
        if name not in self.criteria:
            raise InputError(f"{name!r} is not a criterion. {choices(name, self.criteria)}")
        return self.criteria[name]

    def only(self, names: str | Iterable[str] | None) -> Self:
        """The same rubric with just the criteria in `names`; with all if none is named."""
        # Whatever checks each criterion would otherwise find nothing wrong.
        if not self.criteria:
            self.require_written()
        if not names:
            return self
        chosen = {name: self[name] for name in ([names] if isinstance(names, str) else names)}
        part = self.model_copy(update={"criteria": chosen})
        part._left_out = frozenset(self.all_names.difference(chosen))
        return part

    @property
    def all_names(self) -> set[str]:
        """The criteria's names, with those that `only` left out."""
        return self.criteria.keys() | self._left_out

    def require_written(self) -> None:
        """Refuse to show a placeholder, or nothing at all, to a rater or a judge."""
        if not self.criteria:
            raise InputError(
                f"This set has no criterion yet. Word one with {step('review')}, or in golden.toml."
            )
        for criterion in self.criteria.values():
            if criterion.unwritten:
                raise InputError(
                    f"golden.toml: criteria.{criterion.name} still says {PLACEHOLDER}. Write its "
                    "definition and the meaning of each level: raters and judge go by them."
                )
