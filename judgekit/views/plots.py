"""The plots. Without a criterion, each shows them all side by side."""

from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, PercentFormatter
from numpy.typing import ArrayLike

from judgekit.calibration.calibration import Calibration
from judgekit.certificates.checks import Alarms
from judgekit.certificates.tries import history
from judgekit.display import count
from judgekit.files import writing
from judgekit.golden.golden_set import GoldenSet
from judgekit.measuring.table import Scale, counted, ranks
from judgekit.stats.intervals import Estimate, wilson
from judgekit.views.figures import (
    ALARM,
    HEIGHT,
    JUDGE,
    PEOPLE,
    QUIET,
    SLANTED,
    fitted,
    legend,
    new_chart,
    panels,
    widest,
)

if TYPE_CHECKING:
    from judgekit.improving.comparison import Comparison
    from judgekit.improving.tuning import Tuning
    from judgekit.pipeline.results import GateResult

MAX_POINTS = 1500
MAX_TAGS = 12
MAX_ATTEMPTS = 16
MAX_RELEASES = 12
# Letters that fit side by side under a plot with labels on its left.
ROOM = 42
# By whether a row is a finding.
_TONES = {False: PEOPLE, True: ALARM}
_CANDIDATE_COLOURS = ("black", QUIET, PEOPLE, JUDGE, "#3d9970", "#8e5bb5")
_TAG_COLOURS = ("#2e8b57", "#8e6bbf", "#8c6d46", "#3aa6b9", "#c767a8", QUIET)


def plot_confusion(
    calibration: Calibration, criterion: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """How many cases have each label and verdict. Agreement lies on the diagonal.

    Args:
        calibration: What `certify` or `calibrate` returned.
        criterion: Only this one. By default all are drawn, and the first one's axes returned.
        ax: Matplotlib axes to draw on. They hold one criterion, by default the first.
    """

    def draw(ax: Axes, name: str) -> None:
        found = calibration[name].agreement
        table, levels = np.array(found.confusion), _levels(found.scale.levels)
        # Agreements count up into blue, and disagreements down into orange.
        shades, most = table * (2 * np.eye(len(table)) - 1), max(table.max(), 1)
        colours = sns.blend_palette([JUDGE, "#f4f5f7", PEOPLE], as_cmap=True)
        squares = {"annot": table, "fmt": ",d", "annot_kws": {"size": 13}, "linewidths": 2}
        narrow = _levels(found.scale.levels, max(10, ROOM // len(levels)))
        names = {"xticklabels": narrow, "yticklabels": levels}
        sns.heatmap(
            shades, cmap=colours, vmin=-most, vmax=most, cbar=False, ax=ax, **squares, **names
        )
        ax.tick_params(length=0, rotation=0)
        if widest(narrow) * len(levels) > ROOM:
            ax.set_xticklabels(levels, **SLANTED)
        drawn = " (cases, unweighted)" if len(found.strata or ()) > 1 else ""
        ax.set(xlabel=f"The judge said{drawn}", ylabel="The label")

    most = max(len(each.criterion.levels) for each in calibration.criteria.values())
    return panels(draw, calibration.criteria, criterion, ax, height=2.4 + 0.45 * most)


def plot_length(
    calibration: Calibration, criterion: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Level against word count, for the judge and people. Unlike slopes hint at a bias.

    Args:
        calibration: What `certify` or `calibrate` returned.
        criterion: Only this one. By default all are drawn, and the first one's axes returned.
        ax: Matplotlib axes to draw on. They hold one criterion, by default the first.
    """

    def draw(ax: Axes, name: str) -> None:
        scale, rows = calibration[name].agreement.scale, counted(calibration[name].table)
        rows = rows[~rows.held_out & (rows.weight > 0)]
        words = rows.words.clip(lower=1).to_numpy(float)
        if "words_b" in rows:
            words = rows.words_b.clip(lower=1).to_numpy(float) / words
        chance = np.random.default_rng(0)
        shown = chance.permutation(len(rows))[:MAX_POINTS]
        # Many dots are stored as pixels, which keeps an SVG small.
        dots: dict[str, Any] = {"s": 14, "lw": 0, "rasterized": len(shown) > 200}
        sides = (rows.human, "Labels", PEOPLE, 0.12), (rows.judge, "Judge", JUDGE, -0.12)
        for column, side, colour, offset in sides:
            levels = ranks(column, scale)
            heights = levels[shown] + offset + chance.uniform(-0.06, 0.06, len(shown))
            ax.scatter(words[shown], heights, color=colour, alpha=0.55, label=side, **dots)
            if len(set(words)) > 1:
                line = np.polyfit(np.log2(words), levels, 1, w=np.sqrt(rows.weight))
                along = np.geomspace(words.min(), words.max())
                ax.plot(along, np.polyval(line, np.log2(along)), color=colour)
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=not scale.compares, min_n_ticks=1))
        # An axis in doublings has no numbers to show on a narrow range.
        if len(words) and words.max() > 4 * words.min():
            ax.set_xscale("log", base=2)
            ax.xaxis.set(major_locator=LogLocator(2, numticks=7), minor_locator=NullLocator())
            ax.xaxis.set_major_formatter(lambda x, _: str(Fraction(x)))
        ax.set_yticks(range(len(scale.levels)), _levels(scale.levels))
        title = "Words in B for each word in A" if scale.compares else "Words in the output"
        sample = f" ({MAX_POINTS:,} cases shown)" if len(rows) > MAX_POINTS else ""
        ax.set(xlabel=title + sample, ylim=(-0.4, len(scale.levels) - 0.6))
        legend(ax)

    return panels(draw, calibration.criteria, criterion, ax)


def plot_tags(
    calibration: Calibration, criterion: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """How often the judge disagrees, for the commonest tags, with intervals.

    Args:
        calibration: What `certify` or `calibrate` returned.
        criterion: Only this one. By default all are drawn, and the first one's axes returned.
        ax: Matplotlib axes to draw on. They hold one criterion, by default the first.
    """

    def draw(ax: Axes, name: str) -> None:
        found = calibration[name].agreement
        commonest = sorted(found.disagreement_by_tag.items(), key=lambda tag: -tag[1].count)
        rows = [
            (f"{fitted(tag, 20, lines=1)} ({each.count:,})", each.rate, _TONES[each.stands_out])
            for tag, each in commonest[:MAX_TAGS]
        ]
        _intervals(ax, sorted(rows, key=lambda row: -row[1].value))
        if found.agreement:
            ax.axvline(1 - found.agreement.value, color=QUIET, ls=":")
        ax.xaxis.set_major_formatter(PercentFormatter(1))
        ax.set(xlabel="Judge disagrees (dotted: all cases)", xlim=(-0.02, 1.02))

    return panels(draw, calibration.criteria, criterion, ax)


def plot_biases(
    calibration: Calibration, criterion: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Each bias test's effect. An interval inside the grey band is an all-clear.

    Args:
        calibration: What `certify` or `calibrate` returned.
        criterion: Only this one. By default all are drawn, and the first one's axes returned.
        ax: Matplotlib axes to draw on. They hold one criterion, by default the first.
    """
    margin = calibration.golden.bars.max_bias

    def draw(ax: Axes, name: str) -> None:
        tests = [test for bias in calibration[name].bias.values() for test in bias.tests]
        rows = [
            (fitted(test.title, 22), test.effect, _TONES[test.finding == "found"])
            for test in tests
            if test.effect
        ]
        _intervals(ax, rows)
        ax.axvspan(-margin, margin, color=QUIET, alpha=0.18, lw=0)
        ax.axvline(0, color=QUIET, lw=1)
        ax.xaxis.set_major_locator(MaxNLocator(5))
        ax.set(xlabel="Shift in the verdicts (grey: harmless)")

    return panels(draw, calibration.criteria, criterion, ax)


def plot_history(
    golden: GoldenSet, criterion: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """The graded kappa of each calibration in turn. Once they overlap, edits no longer help.

    Args:
        golden: The set whose calibrations to show.
        criterion: Only this one. By default all are drawn, and the first one's axes returned.
        ax: Matplotlib axes to draw on. They hold one criterion, by default the first.
    """
    every = history(golden)

    def draw(ax: Axes, name: str) -> None:
        on_pass = Scale.of(golden.rubric[name]).merges(golden.bars.grade_on)
        columns = ["pass_kappa", "pass_low", "pass_high"] if on_pass else ["kappa", "low", "high"]
        recent = every[every.criterion == name].dropna(subset=columns).tail(MAX_ATTEMPTS)
        _series(ax, recent[columns].to_numpy(float), [fitted(x, 18, lines=1) for x in recent.judge])
        ax.axhline(golden.bars.min_kappa, color=QUIET, ls=":")
        ax.set_ylabel("Kappa (dotted: the bar)")

    return panels(draw, golden.rubric.criteria, criterion, ax)


def plot_drift(alarms: Alarms, criterion: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Each spot check's mismatches, and the evidence that they add up. At 100% it suspends.

    Args:
        alarms: A spot check's `alarms`.
        criterion: Only this one. By default all are drawn, and the first one's axes returned.
        ax: Matplotlib axes to draw on. They hold one criterion, by default the first.
    """

    def draw(ax: Axes, name: str) -> None:
        watch = alarms.criteria[name]
        checks = [check for check in watch.history() if check[1].checked]
        for place, (_, tally, evidence) in enumerate(checks):
            if rate := wilson(tally.mismatches, tally.checked):
                colour = PEOPLE if evidence else QUIET
                ax.vlines(place, rate.low, rate.high, color=colour, lw=2, alpha=0.4)
                ax.plot(place, rate.value, "o", color=colour)
        ax.plot([], [], "o", color=PEOPLE, label="Mismatches")
        so_far = [min(max(evidence), 1) if evidence else np.nan for *_, evidence in checks]
        ax.plot(so_far, "D-", ms=4, color=ALARM, label="Evidence (100% suspends)")
        legend(ax)
        if not checks:
            ax.text(0.5, 0.6, "No spot check is revealed yet.", ha="center", transform=ax.transAxes)
        ax.axhline(watch.calibrated, color=PEOPLE, ls=":")
        ax.axhline(1, color=ALARM, ls=":")
        every = len(checks) // 7 + 1
        dates = [check.rpartition("/")[2][:10] for check, *_ in checks]
        ax.set_xticks(range(len(checks))[::every], dates[::every], **SLANTED)
        ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        ax.set(ylim=(-0.05, 1.05), xlim=(-0.5, max(len(checks), 1) - 0.5))
        earlier = " Grey: before that." if watch.earlier else ""
        ax.set_xlabel(f"Dotted blue: as calibrated.{earlier}")

    return panels(draw, alarms.criteria, criterion, ax)


def plot_costs(
    comparison: "Comparison", criterion: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Each judge's kappa and its cost per 1,000 verdicts, the cheapest on top.

    Args:
        comparison: What `compare` returned.
        criterion: Only this one. By default all are drawn, and the first one's axes returned.
        ax: Matplotlib axes to draw on. They hold one criterion, by default the first.
    """

    def draw(ax: Axes, name: str) -> None:
        judges = sorted(comparison.ranking(name), key=lambda x: (x.cost is None, x.cost or 0))
        rows = [
            (
                f"{fitted(judge.name, 20, lines=1)}\n{fitted(judge.price, 20)}",
                judge.graded_kappa,
                PEOPLE if judge.meets_bars else QUIET,
            )
            for judge in judges
            if judge.graded_kappa
        ]
        _intervals(ax, rows)
        ax.axvline(judges[0].calibration.golden.bars.min_kappa, color=QUIET, ls=":")
        ax.set_xlabel(f"Kappa on {judges[0].view} (blue: meets the bars)")
        ax.set_ylabel("Cost per 1,000 verdicts")

    return panels(draw, comparison.criteria, criterion, ax)


def plot_trade(tuning: "Tuning", criterion: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Each line is one candidate as its cut moves, and each dot is where the cut was put.

    Lower left is better. Every case is scored by a fit that did not see it.

    Args:
        tuning: What `tune` returned.
        criterion: Only this one. By default all are drawn, and the first one's axes returned.
        ax: Matplotlib axes to draw on. They hold one criterion, by default the first.
    """

    def draw(ax: Axes, name: str) -> None:
        tuned = tuning.criteria[name]
        if not tuned.has_trade:
            ax.text(0.5, 0.5, "No fit with a pass line to show.", ha="center", color=QUIET)
            ax.set_axis_off()
            return
        candidates = tuned.candidates.values()
        for (title, found, trade), colour in zip(candidates, _CANDIDATE_COLOURS, strict=False):
            if trade:
                ax.plot(*trade, color=colour, linewidth=1.5, clip_on=False)
            if found.false_pass and found.false_fail:
                point = found.false_pass.value, found.false_fail.value
                ax.plot(*point, "o", c=colour, label=title.capitalize(), clip_on=False, zorder=3)
        limit = tuning.bars.max_false_pass
        ax.axvline(limit, color=ALARM, linestyle="--", linewidth=1, label=f"The limit, {limit:.0%}")
        ax.set(xlim=(0, 1), ylim=(0, 1), xlabel="Failures let through", ylabel="Good cases failed")
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_formatter(PercentFormatter(1))
        ax.legend(loc="upper right", framealpha=1, fontsize="small")

    return panels(draw, tuning.criteria, criterion, ax)


def save_trade(tuning: "Tuning", path: Path) -> Path:
    """Every criterion that has a trade, as a picture. It opens no window."""
    names = [name for name, each in tuning.criteria.items() if each.has_trade]
    chart = new_chart(len(names))
    for name, ax in zip(names, chart.axes, strict=True):
        plot_trade(tuning, name, ax=ax)
    with writing(path):
        chart.savefig(path, dpi=144)
    return path


def plot_rates(
    result: "GateResult", criterion: str | None = None, *, ax: Axes | None = None, tags: bool = True
) -> Axes:
    """The pass rate from release to release.

    Where people confirmed the answer, it shows their rates in place of the judge's.

    Args:
        result: What `rate` or `gate` returned.
        criterion: Only this one. By default all are drawn, and the first one's axes returned.
        ax: Matplotlib axes to draw on. They hold one criterion, by default the first.
        tags: Also draw the judge's rates for the commonest tags.
    """

    def draw(ax: Axes, name: str) -> None:
        checked, points = result.criteria[name], result.releases(name)
        # The judge's line may rise where people's falls, so it shows whom the answer goes by.
        if by_people := checked.is_confirmed:
            points = [point for point in points if point.people]
        points = points[-MAX_RELEASES:] or [result.point(name)]
        rates = [point.people if by_people and point.people else point.rate for point in points]
        label = "People's pass rate" if by_people else "The judge's pass rate"
        if checked.threshold is not None:
            rates[-1] = checked.estimate
            ax.axhline(checked.threshold, color=ALARM, ls=":")
            label += "\n(dotted: the threshold)"
        # Where each night's file has the same name, its date tells them apart.
        uses = Counter(point.release for point in points)
        names = [
            fitted(x.release, 18, lines=1) if uses[x.release] == 1 else f"{x.time:%d %b}"
            for x in points
        ]
        _series(ax, rates, names, PEOPLE if by_people else JUDGE)
        if tags and not by_people and (latest := points[-1].by_tag):
            commonest = sorted(latest, key=lambda tag: (-latest[tag].n, tag))
            for tag, colour in zip(commonest, _TAG_COLOURS, strict=False):
                own = [x.by_tag[tag].rate.value if tag in x.by_tag else np.nan for x in points]
                ax.plot(own, ".-", color=colour, lw=1, label=fitted(tag, 14, lines=1))
            ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), handlelength=1.2)
        ax.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        # At least twenty points are in view, so that noise does not look like a cliff.
        bottom, top = ax.get_ylim()
        top = min(max(top, (bottom + top) / 2 + 0.1), 1.01)
        ax.set(ylabel=label, ylim=(max(min(bottom, top - 0.2), -0.01), top))

    return panels(draw, result.criteria, criterion, ax)


def plot_kinds(kinds: pd.DataFrame, read: int, advice: str) -> Axes:
    """A review's `kinds` of failure among the outputs `read`, and when each turned up."""

    def shares(ax: Axes) -> None:
        rows = zip(kinds.kind, kinds[["share", "low", "high"]].to_numpy(), strict=True)
        _intervals(ax, [(fitted(kind, 22, lines=2), Estimate(*x), PEOPLE) for kind, x in rows])
        ax.set(xlabel=f"Share of the {count(read, 'output')} read", xlim=(0, None))
        ax.xaxis.set_major_formatter("{x:.0%}")

    def finds(ax: Axes) -> None:
        places = [0, *sorted(kinds.first_seen), read]
        ax.step(places, [*range(len(kinds) + 1), len(kinds)], where="post", color=PEOPLE)
        ax.set(xlim=(0, max(read, 1)), ylim=(0, len(kinds) + 1))
        ax.set_xlabel(f"Outputs read\n\n{fitted(advice, 60)}")
        ax.locator_params(integer=True)

    charts = {"How often each kind occurs": shares, "Kinds found so far": finds}
    height = max(HEIGHT, 1 + 0.35 * len(kinds))
    return panels(lambda ax, title: charts[title](ax), charts, height=height)


def _levels(levels: Iterable[str], columns: int = 16) -> list[str]:
    return [fitted(level.replace("_", " "), columns) for level in levels]


def _intervals(ax: Axes, rows: Sequence[tuple[str, Estimate, str]]) -> None:
    """One interval a line. A row is its label, its estimate and its colour."""
    for line, (_, estimate, colour) in enumerate(rows):
        ax.plot(estimate[1:], (line, line), color=colour, lw=2, alpha=0.6)
        ax.plot(estimate.value, line, "o", color=colour)
    ax.set_yticks(range(len(rows)), [label for label, *_ in rows])
    ax.set_ylim(max(len(rows), 1) - 0.4, -0.6)


def _series(ax: Axes, estimates: ArrayLike, names: Sequence[str], colour: str = PEOPLE) -> None:
    """Estimates from left to right, each with its interval and its name."""
    places, (value, low, high) = range(len(names)), np.transpose(estimates)
    ax.vlines(places, low, high, color=colour, lw=6, alpha=0.3)
    ax.plot(places, value, "o-", color=colour, lw=2.5, label="All", zorder=3)
    ax.set_xticks(places, names, **(SLANTED if widest(names) * len(names) > ROOM + 10 else {}))
    ax.set_xlim(-0.5, max(len(names), 1) - 0.5)
