"""The pieces that report sections are made of. Every text is escaped."""

import base64
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from judgekit import display
from judgekit.judging.evidence import find_quote

MAX_SHOWN_CHARACTERS = 4000


@dataclass(frozen=True, repr=False)
class Html:
    """Shows as a notebook cell's last line."""

    markup: str

    def _repr_html_(self) -> str:
        return f'<div class="jk-report tex2jax_ignore mathjax_ignore">{self.markup}</div>'

    def __repr__(self) -> str:
        return "<report section>"


def stylesheet() -> Markup:
    css = (files(__package__) / "report.css").read_text(encoding="utf-8")
    return Markup(f"<style>{css}</style>")


def fill(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(f"{template}.html").render(**values)


def picture(
    plot: Callable[..., object], subject: object, criteria: Sequence[str], height: float = 3.1
) -> str:
    """One plot for each criterion, as images inside the page."""
    from matplotlib.figure import Figure

    from judgekit.views.plots import style

    images = []
    for criterion in criteria:
        with style():
            figure, png = Figure(figsize=(4.7, height), layout="constrained"), io.BytesIO()
            plot(subject, criterion, ax=figure.subplots())
            figure.savefig(png, format="png", dpi=170, metadata={"Software": None})
        caption = f"{criterion}: {(plot.__doc__ or '').splitlines()[0]}"
        data = base64.b64encode(png.getvalue()).decode()
        image = Markup('<img alt="{}" width="470" src="data:image/png;base64,{}">')
        images.append(image.format(caption, data))
    return f'<div class="jk-plots">{"".join(images)}</div>'


def _excerpt(text: str, quote: str | None = None) -> Markup:
    """A text with the quote marked. A very long one is cut, and says so."""
    shown = text[:MAX_SHOWN_CHARACTERS]
    start, end = (find_quote(quote, shown) if quote else None) or (0, 0)
    marked = Markup("{}<mark>{}</mark>{}" if end else "{}{}{}")
    excerpt = marked.format(shown[:start], shown[start:end], shown[end:])
    if len(text) > len(shown):
        excerpt += Markup("<em> … {:,} more characters are left out.</em>").format(
            len(text) - len(shown)
        )
    return excerpt


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals["stylesheet"] = stylesheet
_TEMPLATES.filters |= {
    "excerpt": _excerpt,
    "prose": lambda text: Markup(display.prose(text)),
    "counted": display.count,
}
