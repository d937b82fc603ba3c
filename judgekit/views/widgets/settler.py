"""Settling: the raters' disagreements, one at a time, each decided with a reason."""

from collections import Counter
from dataclasses import replace

from judgekit.errors import InputError
from judgekit.files import PathLike, digest
from judgekit.golden.golden_set import GoldenSet, stale_notice
from judgekit.golden.labels import Consensus, Key
from judgekit.measuring.raters import Raters, compare_raters
from judgekit.views.widgets.panel import (
    Actions,
    Json,
    LiveSet,
    Panel,
    Progress,
    criterion_part,
    is_revealed,
    require_unrevealed,
    script,
    text_parts,
    vote_parts,
)

_NO_REASON = "Give a reason: it tells the next rater where the line is."


def settle(golden: GoldenSet | PathLike, *, by: str | None = None) -> "Settler":
    """Show how well the raters agree, and settle their disagreements, in JupyterLab.

    Args:
        golden: The set, or its folder.
        by: The name to store with each decision.
    """
    return Settler(golden.reload() if isinstance(golden, GoldenSet) else GoldenSet.open(golden), by)


class Settler(Panel):
    _esm = script("settler")
    changed = "The case, the rubric or the raters' labels have changed. Look again, then choose."

    def __init__(self, golden: GoldenSet, by: str | None) -> None:
        super().__init__(golden.path, by)
        self._set, self._by = LiveSet(golden), by
        self.progress: Progress[Key] = Progress()
        self.refresh()

    def __repr__(self) -> str:
        return f"<Settler: {self.progress} disagreements in {self._set.golden.name} are settled>"

    @property
    def place(self) -> str:
        return digest(self.progress.current)

    def basis(self) -> object:
        key = self.progress.current
        return key and (self._set.golden.case(key[0]).digest, self._dispute(key))

    def refresh(self) -> None:
        if self._set.refresh():
            self._raters = compare_raters(self._set.golden)
            self._stale = stale_notice(self._set.golden)
            self.progress.update(
                {
                    key: bool(consensus.decision)
                    for key, consensus in self._set.by_key.items()
                    # The reason for a decision made in the explorer could give a verdict away.
                    if consensus.disputed
                    and not (consensus.decision and consensus.decision.after_verdict)
                }
            )

    def actions(self) -> Actions:
        return self.progress.actions() | {"save": self._decide, "majority": self._follow_majority}

    def screen(self) -> Json:
        golden = self._set.golden
        screen = {
            "set": golden.name,
            "revealed": is_revealed(golden),
            "compared": any(each.shared for each in self._raters.criteria.values()),
            "agreement": self._agreement(),
            "stale": self._stale,
            "majorities": self._majorities(),
            **self.progress.screen(),
        }
        if (key := self.progress.current) is None:
            return screen
        rubric, decision = golden.rubric, self._set.by_key[key].decision
        return screen | {
            **self._dispute(key),
            "texts": text_parts(golden.case(key[0]).texts, rubric.mode, rubric[key[1]]),
            "unclear": self._raters.criteria[key[1]].unclear,
            "form": self._form(key),
            "savedReason": decision.reason if decision else None,
            "noReason": _NO_REASON,
        }

    def _dispute(self, key: Key) -> Json:
        (case, name), golden, consensus = key, self._set.golden, self._set.by_key[key]
        return {
            "case": case,
            "criterion": criterion_part(golden.rubric[name]),
            "votes": vote_parts(case, golden.rubric[name], consensus),
            "settled": consensus.level,
        }

    def _unsettled(self) -> dict[Key, Consensus]:
        by_key = self._set.by_key
        return {key: by_key[key] for key in self.progress.items if not by_key[key].decision}

    def _majorities(self) -> int:
        return sum(bool(consensus.majority) for consensus in self._unsettled().values())

    def _agreement(self) -> str:
        """A decision changes only the count of open cases, so the kappas are kept."""
        unsettled = Counter(criterion for _, criterion in self._unsettled())
        criteria = self._raters.criteria.items()
        counted = {name: replace(each, unsettled=unsettled[name]) for name, each in criteria}
        return Raters(counted)._repr_html_()

    def _form(self, key: Key) -> dict[str, str]:
        consensus = self._set.by_key[key]
        decision = consensus.decision
        return self.form(level=consensus.level, reason=decision.reason if decision else None)

    def _decide(self) -> None:
        if (key := self.progress.current) is None:
            return
        require_unrevealed(self._set.golden)
        form = self._form(key)
        if not form["level"]:
            raise InputError("Choose the level that is right.")
        if not (reason := form["reason"].strip()):
            raise InputError(_NO_REASON)
        self._set.decide(key, form["level"], reason=reason, by=self._by)
        self.forget()
        self.progress.finish()

    def _follow_majority(self, offered: int) -> None:
        require_unrevealed(self._set.golden)
        if self._majorities() not in (0, offered):
            raise InputError("The raters' labels have changed, and so have the majorities.")
        self._set.golden.settle_by_majority(by=self._by)
        self.refresh()
        self.progress.resume()
