"""What a fitted judge's pass line trades: failures let through for good cases failed."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from judgekit.errors import InputError, choices
from judgekit.files import writing
from judgekit.improving.tuning_results import Tuning
from judgekit.views.figures import (
    ALARM,
    HEIGHT,
    JUDGE,
    PEOPLE,
    QUIET,
    WIDTH,
    Chart,
    chosen,
    panels,
)

_COLOURS = ("black", QUIET, PEOPLE, JUDGE, "#3d9970", "#8e5bb5")


def plot_trade(tuning: Tuning, criterion: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Each line is one candidate as its cut moves, and each dot is where the cut was put.

    Lower left is better. Every case is scored by a fit that did not see it.

    Args:
        tuning: What `tune` returned.
        criterion: Only this one. By default all are drawn, and the first one's axes returned.
        ax: Matplotlib axes to draw on. They hold one criterion, by default the first.
    """
    if criterion and criterion not in tuning.criteria:
        raise InputError(f"{criterion!r} was not tuned. {choices(criterion, tuning.criteria)}")

    def draw(ax: Axes, name: str) -> None:
        tuned = tuning.criteria[name]
        if not tuned.has_trade:
            ax.text(0.5, 0.5, "No fit with a pass line to show.", ha="center", color=QUIET)
            ax.set_axis_off()
            return
        for (title, found, trade), colour in zip(tuned.candidates.values(), _COLOURS, strict=False):
            if trade:
                ax.plot(*trade, color=colour, linewidth=1.5, clip_on=False)
            if found.false_pass and found.false_fail:
                point = found.false_pass.value, found.false_fail.value
                ax.plot(
                    *point, "o", color=colour, label=title.capitalize(), clip_on=False, zorder=3
                )
        limit = tuning.bars.max_false_pass
        ax.axvline(limit, color=ALARM, linestyle="--", linewidth=1, label=f"The limit, {limit:.0%}")
        ax.set(xlim=(0, 1), ylim=(0, 1), xlabel="Failures let through", ylabel="Good cases failed")
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_formatter(PercentFormatter(1))
        ax.legend(loc="upper right", framealpha=1, fontsize="small")

    return panels(chosen(criterion, tuning.criteria), ax, draw)


def save_trade(tuning: Tuning, path: Path) -> Path:
    """Every criterion that has a trade, as a picture. It opens no window."""
    names = [name for name, each in tuning.criteria.items() if each.has_trade]
    chart = Chart(figsize=(WIDTH * len(names), HEIGHT), layout="constrained")
    for name, ax in zip(names, chart.subplots(1, len(names), squeeze=False)[0], strict=True):
        plot_trade(tuning, name, ax=ax).spines[["top", "right"]].set_visible(False)
    with writing(path):
        chart.savefig(path, dpi=144)
    return path
