"""The sections of a gate run's report."""

from markupsafe import Markup

from judgekit import workspace
from judgekit.display import Heading, Text, count, to_html
from judgekit.files import PathLike, read_record
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.runs import Run
from judgekit.pipeline.baselines import trend
from judgekit.pipeline.gate_results import TONES, GateResult
from judgekit.views import plots
from judgekit.views.report.markup import EXPANDED_CASES, Html, fill, judge_said, pictures

WORST_CASES = 20
UNSCORED_CASES = 5

_ANSWERS = {
    "green": "Green. The outputs meet every threshold.",
    "red": "Red. The outputs miss a threshold.",
    "undecided": "Undecided. The evidence cannot tell.",
}


class GateReport:
    """The sections of a gate run's report, for a report notebook of your own.

    Args:
        golden: The set that the judge is certified on.
        folder: Where `gate` stored the run, such as reports/SET/JUDGE/gate.
        texts: False leaves out the outputs' texts, and whatever may quote them.
    """

    def __init__(self, golden: GoldenSet, folder: PathLike, *, texts: bool = True) -> None:
        self.golden, self.folder, self.texts = golden, workspace.locate(folder), texts
        self.result = read_record(GateResult, self.folder / "result.json")

    def summary(self, title: str = "How are the outputs doing?") -> Html:
        """The first screen: green, red or undecided, and what changed.

        Args:
            title: The page's heading.
        """
        result = self.result
        findings = result.findings(name_failures=False)
        answer = _ANSWERS[result.status], TONES[result.status]
        values = {"result": result, "answer": answer, "findings": Markup(to_html(findings))}
        return Html(fill("gate", title=title, **values))

    def trend(self) -> Html:
        """The pass rate of each run so far."""
        points = trend(self.folder)
        if len(points) <= len(self.result.criteria):
            return Html(
                to_html([Text("This is the first run, so there is no trend yet.", "quiet")])
            )
        return Html(pictures(plots.plot_trend, points, list(self.result.criteria)))

    def worst_cases(self) -> Html:
        """The outputs that scored lowest, and some that could not be scored."""
        run, parts = Run.load(self.folder / "verdicts.jsonl"), []
        for name, gated in self.result.criteria.items():
            ranks = {level: rank for rank, level in enumerate(self.golden.rubric[name].levels)}
            failed = [v for v in run.by_criterion[name].values() if not gated.passed[v.case]]
            unscored = [verdict for verdict in failed if verdict.score is None]
            scored = [verdict for verdict in failed if verdict.score is not None]
            scored.sort(key=lambda v: (ranks.get(v.score or "", 0), v.probability or 0))
            shown = scored[:WORST_CASES] + unscored[:UNSCORED_CASES]
            note = f"{count(len(failed), 'output')} did not pass"
            note += f", {len(unscored):,} of them unscored." if unscored else "."
            note += f" {len(shown)} follow, the worst first." if len(shown) < len(failed) else ""
            parts.append(to_html([Heading(name), Text(note)]))
            parts += [
                fill(
                    "case",
                    verdict=verdict,
                    rubric=self.golden.rubric,
                    headline=judge_said(verdict),
                    remarks=verdict.tags,
                    reasons=(),
                    texts=self.texts,
                    expanded=self.texts and place < EXPANDED_CASES,
                )
                for place, verdict in enumerate(shown)
            ]
        return Html("".join(parts))
