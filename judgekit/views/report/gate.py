"""The report of a release check, for the gate and for `rate`, and its chart."""

from collections import Counter
from pathlib import Path

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from judgekit import workspace
from judgekit.display import Heading, Text, count, some, to_html
from judgekit.errors import InputError
from judgekit.files import PathLike, read_record
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.runs import Run
from judgekit.pipeline import history
from judgekit.pipeline.results import TONES, GateResult
from judgekit.views.figures import ALARM, JUDGE, PEOPLE, QUIET, SLANTED, chosen, fitted, panels
from judgekit.views.report.rendering import (
    EXPANDED_CASES,
    Html,
    Template,
    case_card,
    fill,
    judge_said,
    pictures,
)

WORST_CASES = 20
UNSCORED_CASES = 5
MAX_RELEASES = 12
TAG_COLOURS = ("#2e8b57", "#8e6bbf", "#8c6d46", "#3aa6b9", "#c767a8", QUIET)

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
            name: Markup(pictures(_plot_overall, self.result, [name]))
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
        run, parts = Run.load(self.folder / "verdicts.jsonl"), []
        for name, checked in self.result.criteria.items():
            criterion = self.golden.rubric[name]
            ranks = {level: rank for rank, level in enumerate(criterion.levels)}
            failed = [v for v in run.by_criterion[name].values() if not checked.passed[v.case]]
            unscored = [verdict for verdict in failed if verdict.score is None]
            scored = [verdict for verdict in failed if verdict.score is not None]
            new = set(checked.change.newly_failed if checked.change else ())
            scored.sort(
                key=lambda v: (v.case not in new, ranks.get(v.score or "", 0), v.probability or 0)
            )
            shown = scored[:WORST_CASES] + unscored[:UNSCORED_CASES]
            note = f"{count(len(failed), 'output')} did not pass"
            note += f", {len(unscored):,} of them unscored." if unscored else "."
            note += f" {len(new):,} passed before." if new else ""
            first = "the new failures" if new else "the worst"
            note += f" {len(shown)} follow, {first} first." if len(shown) < len(failed) else ""
            parts.append(to_html([Heading(name), Text(note)]))
            parts += [
                case_card(
                    verdict,
                    self.golden.rubric,
                    headline="no reply"
                    if verdict.score in criterion.passing
                    else judge_said(verdict),
                    remarks=["passed before"] * (verdict.case in new) + [*verdict.tags],
                    texts=self.texts,
                    expanded=place < EXPANDED_CASES,
                )
                for place, verdict in enumerate(shown)
            ]
        return Html("".join(parts))


def plot_rates(result: GateResult, criterion: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The pass rate from release to release, by the judge overall and for the commonest tags.

    Where people confirmed the answer, it shows their rates in place of the judge's.

    Args:
        result: What `rate` or `gate` returned.
        criterion: Only this one. By default all are drawn, and the first one's axes returned.
        ax: Matplotlib axes to draw on. They hold one criterion, by default the first.
    """
    names = chosen(criterion, result.criteria)
    return panels(names, ax, lambda ax, name: _draw(ax, result, name, len(TAG_COLOURS)))


def _plot_overall(result: GateResult, criterion: str, *, ax: Axes) -> Axes:
    """The pass rate of each release."""
    panels([criterion], ax, lambda ax, name: _draw(ax, result, name, tags=0))
    ax.set_title("", loc="left")
    return ax


def _draw(ax: Axes, result: GateResult, name: str, tags: int) -> None:
    checked, points = result.criteria[name], result.releases(name)
    # The judge's line may rise where people's falls, so the chart shows whom the answer goes by.
    if by_people := checked.is_confirmed:
        points = [point for point in points if point.people]
    points = points[-MAX_RELEASES:] or [result.point(name)]
    rates = [(by_people and point.people) or point.rate for point in points]
    if checked.threshold is not None:
        rates[-1] = checked.estimate
        ax.axhline(checked.threshold, color=ALARM, ls=":")
    places, colour = range(len(points)), PEOPLE if by_people else JUDGE
    value, low, high = zip(*rates, strict=True)
    ax.vlines(places, low, high, color=colour, lw=7, alpha=0.3)
    ax.plot(places, value, "o-", color=colour, lw=2.5, label="All", zorder=3)
    sizes = Counter({tag: each.n for tag, each in sorted(points[-1].by_tag.items())})
    shown = [] if by_people else [tag for tag, _ in sizes.most_common(tags)]
    for tag, colour in zip(shown, TAG_COLOURS, strict=False):
        own = {n: p.by_tag[tag].rate.value for n, p in enumerate(points) if tag in p.by_tag}
        ax.plot(list(own), list(own.values()), ".-", color=colour, lw=1, label=fitted(tag, 14, 1))
    if shown:
        ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), handlelength=1.2)
    # Where each night's file has the same name, its date tells them apart.
    uses = Counter(point.release for point in points)
    names = [
        fitted(point.release, 18, lines=1) if uses[point.release] == 1 else f"{point.time:%d %b}"
        for point in points
    ]
    ax.set_xticks(places, names, **(SLANTED if len(points) > 3 else {}))
    ax.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    # At least twenty points are in view, so that noise does not look like a cliff.
    bottom, top = ax.get_ylim()
    top = min(max(top, (bottom + top) / 2 + 0.1), 1.01)
    label = "People's pass rate" if by_people else "The judge's pass rate"
    label += "\n(dotted: the threshold)" * (checked.threshold is not None)
    ax.set(
        ylabel=label, xlim=(-0.5, len(points) - 0.5), ylim=(max(min(bottom, top - 0.2), -0.01), top)
    )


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
        answer += f", in {some(alike)}" * (len(alike) < len(result.criteria))
    return f"{answer}{result.sample_note}.", tone
