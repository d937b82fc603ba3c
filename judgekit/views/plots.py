"""Plots. Each takes an optional matplotlib axes, and returns the axes that it drew on."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator, NullLocator, PercentFormatter

from judgekit.calibration.biases import log_length
from judgekit.calibration.calibration import Calibration
from judgekit.certificates.alarms import Alarms
from judgekit.certificates.history import attempts
from judgekit.golden.golden_set import GoldenSet
from judgekit.measuring.judged_cases import ranks
from judgekit.pipeline.baselines import TrendPoint
from judgekit.stats.intervals import Estimate

PEOPLE, JUDGE, ALARM, QUIET = "#2f6db5", "#e08a1e", "#d1495b", "#8a94a0"
MAX_POINTS = 1500
MAX_TAGS = 12
MAX_ATTEMPTS = 30

_STYLE: dict[Any, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": QUIET,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.titlesize": 11,
    "font.size": 9.5,
    "legend.frameon": False,
}


@contextmanager
def style() -> Iterator[None]:
    """judgekit's look, leaving the user's own settings as they were."""
    # rc_context would also undo what a notebook's first figure switches on, and hide later ones.
    before = {key: plt.rcParams[key] for key in _STYLE}
    plt.rcParams.update(_STYLE)
    try:
        yield
    finally:
        plt.rcParams.update(before)


@style()
def plot_confusion(
    calibration: Calibration, criterion: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Agreement lies on the diagonal. Above it the judge is lenient, and below it harsh."""
    import seaborn as sns  # Slow to load, and no other plot needs it.

    result = calibration[criterion]
    ax, table = _axes(ax, result.criterion.name), np.array(result.agreement.confusion)
    labels = [_label(level).replace("_", "\n") for level in result.criterion.levels]
    agrees = np.eye(len(table), dtype=bool)
    for hidden, colour in ((~agrees, PEOPLE), (agrees, JUDGE)):
        sns.heatmap(
            table,
            mask=hidden,
            cmap=sns.light_palette(colour, as_cmap=True),
            vmin=0,
            vmax=max(table.max(), 1),
            annot=True,
            annot_kws={"size": 13},
            fmt=",d",
            cbar=False,
            linewidths=2,
            xticklabels=labels,
            yticklabels=labels,
            ax=ax,
        )
    ax.tick_params(length=0, labelrotation=0)
    ax.set(xlabel="The judge said", ylabel="The label")
    return ax


@style()
def plot_length(
    calibration: Calibration, criterion: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Level against word count, for the judge and people. A steeper judge favours length."""
    result, pairwise = calibration[criterion], calibration.golden.rubric.mode.compares
    ax, rows = _axes(ax, result.criterion.name), [row for row in result.rows if row.judge]
    doublings = np.array([log_length(row.case, pairwise) for row in rows])
    chance = np.random.default_rng(0)
    shown = chance.permutation(len(rows))[:MAX_POINTS]
    sides = zip(ranks(rows), ("Labels", "Judge"), (PEOPLE, JUDGE), (0.12, -0.12), strict=True)
    for levels, name, colour, offset in sides:
        heights = np.array(levels)[shown] + offset + chance.uniform(-0.06, 0.06, len(shown))
        ax.scatter(2 ** doublings[shown], heights, s=14, color=colour, alpha=0.55, lw=0, label=name)
        if len(set(doublings)) > 1:
            ends = np.array([doublings.min(), doublings.max()])
            ax.plot(2**ends, np.polyval(np.polyfit(doublings, levels, 1), ends), color=colour)
    names = [_label(level).replace("_", "\n") for level in result.criterion.levels]
    ax.set_xscale("log", base=2)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_locator(NullLocator())
    ax.set_yticks(range(len(names)), names)
    label = "Words in B for each word in A" if pairwise else "Words in the output"
    sample = f" ({MAX_POINTS:,} cases shown)" if len(rows) > MAX_POINTS else ""
    ax.set(xlabel=label + sample, ylim=(-0.4, len(names) - 0.6))
    _legend(ax)
    return ax


@style()
def plot_tags(
    calibration: Calibration, criterion: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """How often the judge disagrees, for the commonest tags, with intervals."""
    result = calibration[criterion]
    ax, tags = _axes(ax, result.criterion.name), result.agreement.disagreement_by_tag
    commonest = sorted(tags, key=lambda tag: -tags[tag].count)[:MAX_TAGS]
    ordered = sorted(commonest, key=lambda tag: -tags[tag].rate.value)
    _intervals(
        ax,
        [(f"{_label(t)} ({tags[t].count:,})", tags[t].rate, tags[t].stands_out) for t in ordered],
    )
    if overall := result.agreement.agreement:
        ax.axvline(1 - overall.value, color=QUIET, ls=":")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel="Judge disagrees (dotted: all cases)", xlim=(-0.02, 1.02))
    return ax


@style()
def plot_biases(
    calibration: Calibration, criterion: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Each bias test's effect. An interval inside the grey band is an all-clear."""
    result, margin = calibration[criterion], calibration.golden.bars.max_bias
    ax = _axes(ax, result.criterion.name)
    tests = [test for bias in result.bias.values() for test in bias.tests]
    found = [
        (t.title.replace(" against ", "\nagainst "), t.effect, t.finding == "found")
        for t in tests
        if t.effect
    ]
    _intervals(ax, found)
    ax.axvspan(-margin, margin, color=QUIET, alpha=0.18, lw=0)
    ax.axvline(0, color=QUIET, lw=1)
    ax.set(xlabel="Effect on the verdict (grey: too small to matter)")
    return ax


@style()
def plot_history(
    golden: GoldenSet, criterion: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Kappa for each calibration in turn. Once the bars overlap, editing has stopped helping."""
    name = golden.rubric[criterion].name if criterion else next(iter(golden.rubric.criteria))
    tried = [(a.judge, a.kappa) for a in attempts(golden) if a.criterion == name and a.kappa]
    ax, recent = _axes(ax, name), tried[-MAX_ATTEMPTS:]
    _series(ax, list(range(len(recent))), [kappa for _, kappa in recent], PEOPLE)
    ax.axhline(golden.bars.min_kappa, color=QUIET, ls=":")
    ax.set_xticks(
        range(len(recent)), [_label(judge) for judge, _ in recent], rotation=30, ha="right"
    )
    ax.set(ylabel="Kappa (dotted: the bar)", xlim=(-0.5, max(len(recent), 1) - 0.5))
    return ax


@style()
def plot_trend(
    trend: Sequence[TrendPoint], criterion: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """The pass rate of each gate run. The line breaks wherever the judge changed."""
    name = criterion or next((point.criterion for point in trend), "")
    ax, points = _axes(ax, name), [point for point in trend if point.criterion == name]
    judges = list(dict.fromkeys(point.fingerprint for point in points))
    for number, fingerprint in enumerate(judges):
        own = [point for point in points if point.fingerprint == fingerprint]
        colour = PEOPLE if fingerprint == points[-1].fingerprint else QUIET
        _series(ax, [point.time for point in own], [point.rate for point in own], colour)
        if number == 0 and len(judges) > 1:
            ax.plot([], [], color=QUIET, marker="o", label="Another judge")
            _legend(ax)
    if points:
        ax.axhline(points[-1].threshold, color=ALARM, ls=":")
    ax.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.set(ylabel="Pass rate (dotted: the threshold)")
    return ax


@style()
def plot_drift(alarms: Alarms, criterion: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The evidence that spot checks have piled up. The red line suspends the certificate."""
    name = criterion or next(iter(alarms.criteria), "No spot checks yet")
    ax = _axes(ax, name)
    if watch := alarms.criteria.get(name):
        weeks = list(watch.checks)
        ax.plot(weeks, watch.drift.disagreement, "o-", color=PEOPLE, label="Agrees less")
        ax.plot(weeks, watch.drift.leniency, "o-", color=JUDGE, label="More lenient")
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        _legend(ax)
    else:
        ax.set_xticks([])
    ax.axhline(1, color=ALARM, ls=":")
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.set(ylabel="Evidence so far (100% suspends)", ylim=(-0.05, max(ax.get_ylim()[1], 1.1)))
    return ax


def _axes(ax: Axes | None, title: str) -> Axes:
    ax = ax or plt.subplots(figsize=(5.2, 3.6), layout="constrained")[1]
    ax.set_title(title, parse_math=False)
    return ax


def _legend(ax: Axes) -> None:
    ax.legend(loc="lower right", bbox_to_anchor=(1, 0.97), ncols=2, handletextpad=0.3)


def _intervals(ax: Axes, rows: Sequence[tuple[str, Estimate, bool]]) -> None:
    """One labelled interval a line, in red where it is a finding."""
    for line, (_, estimate, is_finding) in enumerate(rows):
        colour = ALARM if is_finding else PEOPLE
        ax.plot(estimate[1:], (line, line), color=colour, lw=2, alpha=0.6)
        ax.plot(estimate.value, line, "o", color=colour)
    ax.set_yticks(range(len(rows)), [label for label, *_ in rows])
    ax.set_ylim(max(len(rows), 1) - 0.4, -0.6)


def _series(ax: Axes, places: Any, estimates: Sequence[Estimate], colour: str) -> None:
    value, low, high = np.array(estimates, dtype=float).reshape(-1, 3).T
    ax.vlines(places, low, high, color=colour, lw=2, alpha=0.4)
    ax.plot(places, value, "o-", color=colour)


def _label(name: str) -> str:
    """A name from the user, cut to fit. Unescaped, two dollar signs would make a formula of it."""
    return (name if len(name) <= 24 else name[:23] + "…").replace("$", r"\$")
