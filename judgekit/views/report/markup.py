"""The pieces that report sections are made of. Every text is escaped."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from judgekit import display
from judgekit.conversations.judged import Pane, panes
from judgekit.files import digest
from judgekit.judging.runs import Verdict
from judgekit.rubric import Rubric
from judgekit.views.figures import HEIGHT, lone_axes
from judgekit.views.panes import EXCERPT_CHARACTERS, STYLE, PaneWriter, quote_marks, text_html

EXPANDED_CASES = 3


@dataclass(frozen=True, repr=False)
class Html:
    """Shows as a notebook cell's last line."""

    markup: str

    def _repr_html_(self) -> str:
        return f'<div class="jk-report tex2jax_ignore mathjax_ignore">{self.markup}</div>'

    def __repr__(self) -> str:
        return "<report section>"


def stylesheet() -> Markup:
    own = (files(__package__) / "report.css").read_text(encoding="utf-8")
    return Markup(f"<style>{own}{STYLE}</style>")


def fill(template: str, **values: Any) -> str:
    return display.printable(_TEMPLATES.get_template(f"{template}.html").render(**values))


def excerpts(verdict: Verdict, rubric: Rubric) -> list[tuple[Pane, Markup]]:
    """A verdict's texts, shortened around its quotes."""
    texts, anchor = verdict.texts, digest(verdict.case, verdict.criterion)
    writer = PaneWriter(texts, quote_marks(texts, verdict), anchor, is_excerpt=True)
    laid_out = panes(texts, rubric.mode, rubric[verdict.criterion].judges)
    return [(pane, Markup(writer.html(pane))) for pane in laid_out]


def case_card(
    verdict: Verdict,
    rubric: Rubric,
    *,
    headline: str,
    remarks: Sequence[str] = (),
    reasons: Sequence[str] = (),
    texts: bool,
    expanded: bool = False,
) -> str:
    """A case that opens on its texts, the raters' `reasons` and the judge's."""
    values = {"headline": headline, "remarks": remarks, "reasons": reasons, "texts": texts}
    return fill("case", verdict=verdict, rubric=rubric, expanded=expanded and texts, **values)


def judge_said(verdict: Verdict) -> str:
    """Its level, or the kind of problem. The rest of a problem may quote the case."""
    return verdict.score or f"unscored ({(verdict.problem or '').partition(':')[0]})"


def pictures(
    plot: Callable[..., object], subject: object, criteria: Sequence[str], height: float = HEIGHT
) -> str:
    """One plot for each criterion, as images inside the page."""
    images = []
    for criterion in criteria:
        chart, ax = lone_axes(height)
        plot(subject, criterion, ax=ax)
        images.append(chart.as_html(f"{criterion}: {(plot.__doc__ or '').splitlines()[0]}"))
    return f'<div class="jk-plots">{"".join(images)}</div>' if images else ""


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {"stylesheet": stylesheet, "excerpts": excerpts}
_TEMPLATES.filters |= {
    "excerpt": lambda text: Markup(text_html(text, limit=EXCERPT_CHARACTERS)),
    "prose": lambda text: Markup(display.prose(text)),
    "counted": display.count,
    "share": display.share,
}
