"""What every plot shares: its look, and room for users' names in any script."""

import base64
import io
import re
import textwrap
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any
from unicodedata import east_asian_width

import matplotlib as mpl
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from judgekit.display import printable
from judgekit.errors import InputError, choices

PEOPLE, JUDGE, ALARM, QUIET = "#2f6db5", "#e08a1e", "#d1495b", "#8a94a0"
WIDTH, HEIGHT = 4.8, 3.4
SLANTED: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}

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
# The text stays text, which the reader's browser sets in whatever fonts it has.
_SVG: dict[Any, Any] = {"svg.fonttype": "none", "svg.hashsalt": "judgekit"}


class Chart(Figure):
    """A figure whose names are readable even where this machine has no font for them."""

    def as_html(self, description: str) -> Markup:
        """An SVG inside an image, where it can neither run a script nor restyle the page."""
        image = Markup('<img alt="{}" style="max-width:100%" src="data:image/svg+xml;base64,{}">')
        return image.format(description, self._encoded("svg", metadata={"Date": None}))

    def _ipython_display_(self) -> None:
        from IPython.display import display

        html = self.as_html(", ".join(ax.get_title("left") for ax in self.axes))
        forms = {"text/html": html, "image/png": self._encoded("png"), "text/plain": repr(self)}
        display(forms, raw=True)

    def _encoded(self, kind: str, **options: Any) -> str:
        file = io.BytesIO()
        with warnings.catch_warnings(), _settings(_SVG):
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            self.savefig(file, format=kind, dpi=144, **options)
        return base64.b64encode(file.getvalue()).decode()


def panels(
    draw: Callable[[Axes, str], None],
    every: Iterable[str],
    only: str | None = None,
    ax: Axes | None = None,
    height: float = HEIGHT,
) -> Axes:
    """Draw `every` name, or `only` one, on axes of its own, and return the first one's axes.

    Given `ax`, it draws the first name alone, there.
    """
    import matplotlib.pyplot as plt

    names = list(every)
    if only and only not in names:
        raise InputError(f"There is nothing to draw for {only!r}. {choices(only, names)}")
    names = [only] if only else names
    with _settings(_STYLE):
        # A notebook shows the figures that pyplot knows of.
        axes = (
            [ax]
            if ax
            else new_chart(len(names), height, partial(plt.figure, FigureClass=Chart)).axes
        )
        for each, name in zip(axes, names, strict=False):
            draw(each, name)
            # The title starts where the plot does, and a legend has a line of its own below it.
            room = min(34, 40 - round(0.8 * widest(x.get_text() for x in each.get_yticklabels())))
            each.set_title(fitted(name, room), pad=22 if each.get_legend() else 6)
    return axes[0]


def new_chart(plots: int, height: float = HEIGHT, make: Callable[..., Any] = Chart) -> Chart:
    """A chart with axes for so many plots, two to a row."""
    columns, rows = min(plots, 2), (plots + 1) // 2
    with _settings(_STYLE):
        chart: Chart = make(figsize=(WIDTH * columns, height * rows), layout="constrained")
        for place in range(plots):
            chart.add_subplot(rows, columns, place + 1)
    return chart


def pictures(
    plot: Callable[..., object],
    subject: object,
    criteria: Sequence[str],
    height: float = HEIGHT,
    **options: object,
) -> str:
    """One plot for each criterion, as images inside the page."""
    images = []
    for criterion in criteria:
        chart = new_chart(1, height)
        plot(subject, criterion, ax=chart.axes[0], **options)
        images.append(chart.as_html(f"{criterion}: {(plot.__doc__ or '').splitlines()[0]}"))
    return f'<div class="jk-plots">{"".join(images)}</div>' if images else ""


def legend(ax: Axes) -> None:
    ax.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=2,
        borderaxespad=0,
        handletextpad=0.3,
        columnspacing=0.6,
    )


def fitted(name: str, columns: int, lines: int = 3) -> str:
    """A user's name, wrapped and if need be cut. Two dollar signs would make a formula of it."""
    name = " ".join(printable(name).split())
    if re.search(r"[\u0590-\u1dff\u2e80-\uffff]", name):
        # Lines of Thai, Hindi or Japanese cannot be lined up without knowing the reader's font.
        columns, lines = max(columns, 22), 1
    letters = max(columns * len(name) // max(widest([name]), 1), 4)
    if lines == 1:
        # Names often differ only at the end.
        end = letters // 3
        rows = [name if len(name) <= letters else f"{name[: letters - end - 1]}…{name[-end:]}"]
    else:
        rows = [row.replace("_ ", "_") for row in textwrap.wrap(name.replace("_", "_ "), letters)]
    cut = "…" if len(rows) > lines else ""
    return ("\n".join(rows[:lines]) + cut).replace("$", r"\$")


def widest(labels: Iterable[str]) -> int:
    """The longest line, in Latin letters. A Chinese, Japanese or Korean one is as wide as two."""
    lines = "\n".join(labels).split("\n")
    return max(sum(2 if east_asian_width(x) in "WF" else 1 for x in line) for line in lines)


@contextmanager
def _settings(settings: dict[Any, Any]) -> Iterator[None]:
    # rc_context would also undo what a notebook's first figure switches on, and hide later ones.
    before = {key: mpl.rcParams[key] for key in settings}
    mpl.rcParams.update(settings)
    try:
        yield
    finally:
        mpl.rcParams.update(before)
