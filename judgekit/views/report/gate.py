"""The report of a release check, for the gate and for `rate`."""

from pathlib import Path

from markupsafe import Markup

from judgekit import workspace
from judgekit.display import Heading, Text, count, some, to_html
from judgekit.errors import InputError
from judgekit.files import PathLike, read_record
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.runs import Run
from judgekit.pipeline import history
from judgekit.pipeline.results import TONES, GateResult
from judgekit.views.figures import pictures
from judgekit.views.plots import plot_rates
from judgekit.views.report.rendering import Html, Template, case_card, fill, judge_said

WORST_CASES = 20
UNSCORED_CASES = 5

_GATE_ANSWERS = {
    "green": "Green: the outputs clear every threshold",
    "red": "Red: the outputs miss a threshold",
    "undecided": "Undecided: the evidence cannot tell yet",
}


def gate_report(golden: GoldenSet, result: GateResult, *, template: Template | None = None) -> Path:
    """Write a release check's report, and return its path, which a notebook shows as a link.

    Args:
        golden: The set that the judge was calibrated on.
        result: What the latest `gate` or `rate` with that judge returned.
        template: Another notebook, or other parameters, such as `Template("gate", texts=False)`.
    """
    folder = history.folder(golden.name, result.judge, result.command, sampled=result.sampled)
    if read_record(GateResult, folder / "result.json").time != result.time:
        raise InputError(f"{folder} holds a later run than this one. Only the latest has a report.")
    return (template or Template("gate")).render(golden, folder, result.title)


class GateReport:
    """The sections of a release check's report, for a report notebook of your own.

    Args:
        golden: The set that the judge was calibrated on.
        folder: Where `gate` or `rate` stored the run, such as reports/SET/JUDGE/gate.
        texts: False leaves out the outputs' texts, and whatever may quote them.
    """

    def __init__(self, golden: GoldenSet, folder: PathLike, *, texts: bool = True) -> None:
        self.golden, self.folder, self.texts = golden, workspace.locate(folder), texts
        self.result = read_record(GateResult, self.folder / "result.json")

    def summary(self, title: str = "How are the outputs doing?") -> Html:
        """The first screen: the answer, and for each criterion one figure and one chart.

        Args:
            title: The page's heading.
        """
        charts = {
            name: Markup(pictures(plot_rates, self.result, [name], tags=False))
            for name in self.result.criteria
        }
        answer, tone = _answer(self.result)
        values = {"title": title, "answer": answer, "tone": tone, "charts": charts}
        return Html(fill("gate", result=self.result, **values))

    def trend(self) -> Html:
        """The judge's own figures: what moved, and the worst tags."""
        return Html(to_html(self.result.details()))

    def worst_cases(self) -> Html:
        """The new failures, the outputs that scored lowest, and some that could not be scored."""
        run = Run.load(self.folder / "verdicts.jsonl")
        return Html("".join(self._worst_cases(run, name) for name in self.result.criteria))

    def _worst_cases(self, run: Run, name: str) -> str:
        checked, criterion = self.result.criteria[name], self.golden.rubric[name]
        ranks = {level: rank for rank, level in enumerate(criterion.levels)}
        new = set(checked.change.newly_failed if checked.change else ())
        failed = [each for each in run.by_criterion[name].values() if not checked.passed[each.case]]
        unscored = [each for each in failed if each.score is None]
        scored = sorted(
            (each for each in failed if each.score is not None),
            key=lambda v: (v.case not in new, ranks.get(v.score or "", 0), v.probability or 0),
        )
        shown = scored[:WORST_CASES] + unscored[:UNSCORED_CASES]
        note = f"{count(len(failed), 'output')} did not pass"
        note += f", {len(unscored):,} of them unscored." if unscored else "."
        if new:
            note += f" {len(new):,} passed before."
        if len(shown) < len(failed):
            note += f" {len(shown)} follow, the {'new failures' if new else 'worst'} first."
        cards = (
            case_card(
                verdict,
                self.golden.rubric,
                place,
                # Only an output with no reply fails at a level that passes.
                headline="no reply" if verdict.score in criterion.passing else judge_said(verdict),
                remarks=["passed before", *verdict.tags] if verdict.case in new else verdict.tags,
                texts=self.texts,
            )
            for place, verdict in enumerate(shown)
        )
        return to_html([Heading(name), Text(note)]) + "".join(cards)


def _answer(result: GateResult) -> tuple[str, str]:
    """One sentence for all the criteria, and its tone. The worst news leads."""
    changes = {name: each.change for name, each in result.criteria.items() if each.change}
    has_fallen = any(change.fallen for change in changes.values())
    if result.command == "gate":
        answer, tone = _GATE_ANSWERS[result.status], TONES[result.status]
        answer = "Red: the pass rate has clearly fallen" if has_fallen else answer
    elif not changes:
        answer, tone = f"There is no earlier release to compare {result.release} with", "warning"
    else:
        news = {name: "worse" if each.fallen else each.finding for name, each in changes.items()}
        lead = min(news, key=lambda name: ["worse", "better", "unclear"].index(news[name]))
        answer, tone = changes[lead].answer, TONES[news[lead]]
        alike = [name for name in changes if changes[name].answer == answer]
        if len(alike) < len(result.criteria):
            answer += f", in {some(alike)}"
    return f"{answer}{result.sample_note}.", tone
