"""How a set's cases were drawn, which says how many outputs each of them stands for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from judgekit.cases import texts_digest
from judgekit.display import count, some
from judgekit.files import FORMAT, Format, Record, digest, read_record
from judgekit.golden.golden_set import GoldenSet


class Stratum(Record):
    """Outputs that all had the same chance of being drawn, and the ids of those that were."""

    name: str
    outputs: int
    cases: list[str]


class Draw(Record):
    """draws/<id>.json: a stratified random sample of one file's outputs. No rater sees it."""

    format: Format = FORMAT
    id: str
    source: str | None = None
    # A spot check that joined the set has none.
    outputs_hash: str | None = None
    by: str | None = None
    # How many cases were asked for with each seed, so that asking again adds none.
    sizes: dict[int, int]
    # Earlier draws from the same outputs, which no longer count.
    replaces: tuple[str, ...] = ()
    strata: list[Stratum]

    @property
    def outputs(self) -> int:
        return sum(stratum.outputs for stratum in self.strata)

    @property
    def cases(self) -> list[str]:
        return [case for stratum in self.strata for case in stratum.cases]

    def path(self, folder: Path) -> Path:
        return folder / "draws" / f"{self.id}.json"


@dataclass(frozen=True)
class Origin:
    """What a set's cases stand for. A curated set has no draws, and stands for itself."""

    draws: list[Draw]
    # The size of the file that an earlier release drew from, without recording its strata.
    unrecorded: int | None = None
    # If the chances in that draw were not equal, how to get a draw with weights.
    weights_unknown: str | None = None

    @classmethod
    def of(cls, golden: GoldenSet) -> "Origin":
        sampling, draws = golden.settings.sampling, current_draws(golden)
        if draws or (sampling.method == "curated" and sampling.population is None):
            return cls(draws)
        advice = (
            f"Draw afresh with `judgekit draw FILE {golden.path.parent.name}/{golden.name} --by "
            f"JUDGE --seed {(sampling.seed or 0) + 1}`, which keeps the labels that match. Then "
            "label the rest, and calibrate again."
        )
        outputs = sampling.population or len(golden.cases)
        return cls([], outputs, None if sampling.method == "random" else advice)

    @property
    def equal_chances(self) -> bool:
        return self.unrecorded is not None and not self.weights_unknown

    @cached_property
    def strata(self) -> list[tuple[Draw, Stratum]]:
        return [(draw, stratum) for draw in self.draws for stratum in draw.strata]

    @cached_property
    def stratum_of(self) -> dict[str, int]:
        """Each drawn case's place in `strata`."""
        return {case: code for code, (_, each) in enumerate(self.strata) for case in each.cases}

    @property
    def population(self) -> str | None:
        """The outputs that weighted figures describe, in a few words."""
        if not self.draws:
            return f"the {count(self.unrecorded or 0, 'output')}" if self.equal_chances else None
        files = [
            f"the {count(draw.outputs, 'output')}" + (f" of {draw.source}" * bool(draw.source))
            for draw in self.draws
            if draw.outputs_hash
        ]
        checks = len(self.draws) - len(files)
        return some([*files, *[f"those of {count(checks, 'spot check')}"] * bool(checks)])

    def spot_check_draw(self, name: str, cases: list[str]) -> Draw:
        """A spot check's cases must count, or the figures would forget what suspended a judge.

        They weigh as much as the set's average case, as a week's whole output would swamp it.
        """
        weight = sum(draw.outputs for draw in self.draws) / len(self.stratum_of)
        stratum = Stratum(name=name, outputs=round(weight * len(cases)), cases=cases)
        return Draw(id=digest(cases), sizes={}, strata=[stratum])


def recorded_draws(golden: GoldenSet) -> list[Draw]:
    """Every draw of which the set still holds a case."""
    files = sorted((golden.path / "draws").glob("[!.]*.json"))
    draws = (read_record(Draw, file) for file in files)
    return [draw for draw in draws if any(case in golden.by_id for case in draw.cases)]


def current_draws(golden: GoldenSet) -> list[Draw]:
    draws = recorded_draws(golden)
    replaced = {earlier for draw in draws for earlier in draw.replaces}
    return [draw for draw in draws if draw.id not in replaced]


def outputs_hash(texts: Iterable[Mapping[str, str]]) -> str:
    """The same for the same outputs in any order, under any ids."""
    return digest(sorted(map(texts_digest, texts)))
