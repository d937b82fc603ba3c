"""How a set's cases were drawn, which says how many outputs each of them stands for."""

from dataclasses import dataclass
from functools import cached_property

from judgekit.advice import step
from judgekit.display import count, some
from judgekit.files import digest
from judgekit.golden.draw_files import Draw, Stratum
from judgekit.golden.golden_set import GoldenSet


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
        sampling, draws = golden.settings.sampling, current_draws(golden.draws)
        if draws or (sampling.method == "curated" and sampling.population is None):
            return cls(draws)
        again = step("draw", "FILE", golden.short_path, by="JUDGE", seed=(sampling.seed or 0) + 1)
        advice = (
            f"Draw afresh with {again}, which keeps the labels that match. Then label the rest, "
            "and calibrate again."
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


def current_draws(draws: list[Draw]) -> list[Draw]:
    """Where the same outputs were drawn from in different ways, the larger draw counts."""
    replaced = {earlier for draw in draws for earlier in draw.replaces}
    by_size = sorted(draws, key=lambda draw: (len(draw.cases), draw.id))
    kept = {draw.outputs_hash or draw.id: draw for draw in by_size if draw.id not in replaced}
    return sorted(kept.values(), key=lambda draw: draw.id)
