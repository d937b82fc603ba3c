"""What an import or a draw did to a set."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from judgekit.display import Block, Displayed, Text, count
from judgekit.golden.draws import Origin
from judgekit.golden.golden_set import GoldenSet, one_sided
from judgekit.rubric import PLACEHOLDER


@dataclass(repr=False)
class ImportCounts:
    """`known` ones were in the set already. A changed label is also counted as added."""

    cases_added: int = 0
    cases_known: int = 0
    labels_added: int = 0
    labels_known: int = 0
    labels_changed: int = 0
    labels_stale: int = 0
    corrections_kept: int = 0
    scores_added: int = 0
    scores_known: int = 0
    verdicts_left: int = 0
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class Imported(ImportCounts, Displayed):
    """What an import or a draw added, with its `notes` and `warnings`.

    Args:
        golden: The set as it now is.
        tally: The counts, such as `cases_added`, which become attributes.
    """

    def __init__(self, golden: GoldenSet, tally: ImportCounts) -> None:
        super().__init__(**asdict(tally))
        self.golden = golden
        # A draw, such as a spot check, is as one-sided as the outputs really are.
        if Origin.of(golden).population is None:
            for name, cases in golden.consensus().items():
                if warning := one_sided(name, (standing.level for standing in cases.values())):
                    self.warnings.append(warning)
        if unwritten := [name for name, it in golden.rubric.criteria.items() if it.unwritten]:
            self.notes.append(
                f"In {golden.path / 'golden.toml'}, replace each {PLACEHOLDER} under "
                f"{', '.join(unwritten)} with what the raters went by, and check the pass level."
            )

    def to_dict(self) -> dict[str, Any]:
        """The counts, as the command's JSON has them."""
        return {
            "set": str(self.golden.path),
            "cases": len(self.golden.cases),
            "raters": self.golden.raters(),
            "sampling": self.golden.settings.sampling.method,
            **asdict(self),
        }

    def blocks(self) -> Iterator[Block]:
        """What it shows of itself, in a notebook or printed."""
        amounts = {
            "case": (self.cases_added, self.cases_known),
            "label": (self.labels_added, self.labels_known),
            "score": (self.scores_added, self.scores_known),
        }
        added = [count(new, noun) for noun, (new, _) in amounts.items() if new]
        known = [count(old, noun) for noun, (_, old) in amounts.items() if old]
        yield Text(
            f"Added {', '.join(added) or 'nothing'} to {self.golden.name}, "
            f"which has {count(len(self.golden.cases), 'case')}.",
            "good",
        )
        if known:
            yield Text(f"Already there: {', '.join(known)}.")
        if self.labels_changed:
            yield Text(f"Changed {count(self.labels_changed, 'earlier label')} of the same rater.")
        if self.corrections_kept:
            yield Text(f"Kept {count(self.corrections_kept, 'later correction')} over the file's.")
        yield from (Text(warning, "warning") for warning in self.warnings)
        yield from map(Text, self.notes)
