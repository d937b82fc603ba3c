"""The plots for two choices: which judge to pay for, and which release is better."""

from collections import defaultdict

from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from judgekit.improving.comparison import Comparison
from judgekit.pipeline.rate_results import RateResult
from judgekit.views.figures import (
    ALARM,
    JUDGE,
    PEOPLE,
    QUIET,
    SLANTED,
    chosen,
    fitted,
    legend,
    panels,
)

MAX_RELEASES = 12
TAG_COLOURS = (JUDGE, "#2e8b57", "#8e6bbf", ALARM, "#8c6d46", QUIET)


def plot_costs(
    comparison: Comparison, criterion: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Each judge's kappa against its cost. The best buy is high up and to the left.

    Args:
        comparison: What `compare` returned.
        criterion: Only this one. By default all are drawn, and the first one's axes returned.
        ax: Matplotlib axes to draw on. They hold one criterion, by default the first.
    """

    def draw(ax: Axes, name: str) -> None:
        judges, cheapest = comparison.ranking(name), comparison.cheapest(name)
        # A column for each judge, as costs span powers of ten and may be zero, equal or unknown.
        columns = sorted(judges, key=lambda each: (each.cost is None, each.cost or 0))
        places, is_ringed = defaultdict(list), cheapest is not None and cheapest.cost is not None
        for place, each in enumerate(columns):
            if kappa := each.graded_kappa:
                colour = PEOPLE if each.meets_bars else QUIET
                ax.vlines(place, kappa.low, kappa.high, color=colour, lw=2, alpha=0.5)
                places[colour].append((place, kappa.value))
                if each is cheapest and is_ringed:
                    ax.plot(place, kappa.value, "o", ms=14, mfc="none", color=JUDGE, mew=1.5)
        for colour, label in ((PEOPLE, "Meets the bars"), (QUIET, "Misses them")):
            if places[colour]:
                ax.plot(*zip(*places[colour], strict=True), "o", color=colour, label=label)
        if any(places.values()):
            legend(ax)
        ax.axhline(judges[0].result.golden.bars.min_kappa, color=QUIET, ls=":")
        letters = max(52 // len(columns), 6)
        labels = [
            f"{fitted(each.price, letters)}\n{fitted(each.name, letters)}" for each in columns
        ]
        ax.set_xticks(range(len(columns)), labels)
        ax.set(
            xlabel="Cost per 1,000 verdicts" + " (ringed: the best buy)" * is_ringed,
            ylabel=f"Kappa on {judges[0].view}\n(dotted: the bar)",
            xlim=(-0.5, len(columns) - 0.5),
        )

    return panels(chosen(criterion, comparison.criteria), ax, draw)


def plot_rates(result: RateResult, criterion: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The judge's own pass rate from release to release: overall, and for the commonest tags.

    Args:
        result: What `rate` returned.
        criterion: Only this one. By default all are drawn, and the first one's axes returned.
        ax: Matplotlib axes to draw on. They hold one criterion, by default the first.
    """

    def draw(ax: Axes, name: str) -> None:
        points = result.releases(name)[-MAX_RELEASES:]
        places = range(len(points))
        value, low, high = zip(*(point.rate for point in points), strict=True)
        ax.vlines(places, low, high, color=PEOPLE, lw=6, alpha=0.25)
        ax.plot(places, value, "o-", color=PEOPLE, lw=2.5, label="All", zorder=3)
        tags = points[-1].commonest_tags(len(TAG_COLOURS))
        for tag, colour in zip(tags, TAG_COLOURS, strict=False):
            rates = {n: p.by_tag[tag].rate.value for n, p in enumerate(points) if tag in p.by_tag}
            label = fitted(tag, 14, lines=1)
            ax.plot(list(rates), list(rates.values()), ".-", color=colour, lw=1, label=label)
        ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), handlelength=1.2)
        names = [fitted(point.release, 18, lines=1) for point in points]
        ax.set_xticks(places, names, **SLANTED)
        ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        ax.set(ylabel="The judge's own pass rate", xlim=(-0.4, len(points) - 0.6))

    return panels(chosen(criterion, result.criteria), ax, draw)
