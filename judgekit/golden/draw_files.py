"""A set's draws/: which outputs each drawn case stands for. No rater sees it.

Each file is written once, so two clones never conflict. Files with one id make up one draw.
"""

from collections.abc import Container, Iterable, Mapping
from pathlib import Path

from pydantic import AwareDatetime, Field

from judgekit.cases import texts_digest
from judgekit.files import FORMAT, Format, Record, digest, now, read_record
from judgekit.golden.settings import Sampling


class Stratum(Record):
    """Outputs that all had the same chance of being drawn, and the ids of those that were."""

    name: str
    outputs: int
    cases: list[str]


class Draw(Record):
    """draws/<id>-<content, hashed>.json: a stratified random sample of one file's outputs."""

    format: Format = FORMAT
    id: str
    time: AwareDatetime = Field(default_factory=now)
    # A spot check that joined the set has neither of these.
    outputs_hash: str | None = None
    sampling: Sampling | None = None
    by: str | None = None
    # If the same inputs were drawn from another release, the hash of that one's outputs.
    against: str | None = None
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

    @property
    def source(self) -> str | None:
        return self.sampling.source if self.sampling else None

    def path(self, folder: Path) -> Path:
        return folder / "draws" / f"{self.id}-{digest(self.model_dump_json())[:8]}.json"

    def enlarged(self, later: "Draw") -> "Draw":
        """Two random samples of a stratum make one in which the chances are still equal."""
        earlier = {stratum.name: stratum.cases for stratum in self.strata}
        strata = [
            each.model_copy(
                update={"cases": list(dict.fromkeys([*earlier.get(each.name, ()), *each.cases]))}
            )
            for each in later.strata
        ]
        sizes = {seed: max(size, self.sizes.get(seed, 0)) for seed, size in later.sizes.items()}
        return later.model_copy(update={"strata": strata, "sizes": self.sizes | sizes})


def read_draws(folder: Path, case_ids: Container[str]) -> list[Draw]:
    """Every draw of which the set still holds a case, oldest first."""
    parts = (read_record(Draw, file) for file in sorted((folder / "draws").glob("[!.]*.json")))
    draws: dict[str, Draw] = {}
    for part in sorted(parts, key=lambda part: part.time):
        if any(case in case_ids for case in part.cases):
            draws[part.id] = draws.pop(part.id, part).enlarged(part)
    return list(draws.values())


def outputs_hash(texts: Iterable[Mapping[str, str]]) -> str:
    """The same for the same outputs in any order, under any ids."""
    return digest(sorted(map(texts_digest, texts)))
