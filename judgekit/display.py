"""A result describes itself once, in blocks, for notebook, report, terminal and pull request."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from typing import Literal

Tone = Literal["plain", "good", "warning", "bad", "quiet"]
Interval = tuple[float, float, float]

# A command or an argument, as advice names it.
_ADVISED = re.compile(r"`((?:judgekit |jk\.|[a-z_]+=)[^`]+|[a-z_]+)`")


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Text:
    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


Block = Heading | Text | Bullets | Code | Table


class Displayed:
    """Shows its `blocks` as a notebook cell's last line, and as text under `print`."""

    def blocks(self) -> Iterable[Block]:
        raise NotImplementedError

    def _repr_html_(self) -> str:
        return to_html(self.blocks())

    def __str__(self) -> str:
        return to_markdown(self.blocks(), literal=False)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


def percent(estimate: Interval | None, bar: float | None = None) -> str:
    """A share and its interval. Rounding never turns a miss into 100% or 0%."""
    if estimate is None:
        return "undefined"
    value, low, high = estimate
    shown = share(value) if bar is None else max(share(value), percent_beside(value, bar), key=len)
    return f"{shown} ({percent_beside(low, 1)} to {percent_beside(high, 0)})"


def share(value: float) -> str:
    """A percentage that reads 100% or 0% only if it is."""
    return percent_beside(value, value > 0.5)


def percent_beside(value: float, bar: float) -> str:
    """A percentage with enough digits to show on which side of a bar it lies."""
    return f"{_beside(100 * value, 100 * bar, 0)}%"


def number(estimate: Interval | None) -> str:
    """A kappa and its interval. It reads 1.00 only if it is."""
    if estimate is None:
        return "undefined"
    value, low, high = estimate
    return f"{_beside(value, 1, 2)} ({_beside(low, 1, 2)} to {high:z.2f})"


def signed(estimate: Interval | None) -> str:
    return "undefined" if estimate is None else "{:+z.2f} ({:+z.2f} to {:+z.2f})".format(*estimate)


def _beside(value: float, bar: float, digits: int) -> str:
    def side(each: float) -> int:
        gap = round(each - bar, 7)
        return (gap > 0) - (gap < 0)

    written = [f"{value:z.{places}f}" for places in range(digits, 8)]
    return next((each for each in written if side(float(each)) == side(value)), written[-1])


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def some(names: Iterable[str], limit: int = 5) -> str:
    """The first few names, and how many more there are."""
    listed = list(names)
    more = f" and {len(listed) - limit:,} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + more


def printable(text: str) -> str:
    """With a space for each character that would drive a terminal or spoil a file."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", " ", text)


# Styles are inline because JupyterLab strips <style> from a notebook that it does not trust yet.
_COLOURS = {"good": "#2e8b57", "warning": "#d98e04", "bad": "#d1495b"}
_CELL = "text-align:left;padding:.35em .9em;vertical-align:top;max-width:36em"


def to_html(blocks: Iterable[Block]) -> str:
    # The last two classes stop JupyterLab from typesetting what lies between dollar signs.
    body = printable("".join(map(_html, blocks)))
    return f'<div class="jk-result tex2jax_ignore mathjax_ignore">{body}</div>'


def prose(text: str) -> str:
    """Escaped text, with the commands and arguments that advice names set as code."""
    return _ADVISED.sub(r"<code>\1</code>", escape(text))


def _html(block: Block) -> str:
    match block:
        case Heading(text):
            return f"<h3>{escape(text)}</h3>"
        case Text(text, tone) if tone in _COLOURS:
            colour = _COLOURS[tone]
            style = f"border-left:4px solid {colour};background:{colour}1a;padding:.5em .9em"
            return f'<p style="{style}">{prose(text)}</p>'
        case Text(text, tone):
            return f'<p style="opacity:{0.7 if tone == "quiet" else 1}">{prose(text)}</p>'
        case Bullets(items):
            return f"<ul>{''.join(f'<li>{prose(item)}</li>' for item in items)}</ul>"
        case Code(text):
            return f'<pre style="white-space:pre-wrap;margin:1em 0">{escape(text)}</pre>'
        case Table(header, rows):
            head, body = _html_row("th", header), "".join(_html_row("td", row) for row in rows)
            style = "margin-left:0;table-layout:auto"
            return f'<table style="{style}"><thead>{head}</thead><tbody>{body}</tbody></table>'


def _html_row(tag: str, cells: Sequence[object]) -> str:
    inner = "".join(f'<{tag} style="{_CELL}">{prose(str(cell))}</{tag}>' for cell in cells)
    return f"<tr>{inner}</tr>"


def _inert(text: str) -> str:
    text = re.sub(r"[\\`*_\[\]<>|$~&#]", r"\\\g<0>", text)
    return re.sub(r"@|:(?=//)|www(?=\.)", "\\g<0>\u200b", text)


def to_markdown(blocks: Iterable[Block], *, literal: bool = True) -> str:
    """With `literal`, users' text cannot become a link, a mention, maths or markup."""

    def inline(value: object, *, code: bool = False) -> str:
        text = " ".join(printable(str(value)).split())
        if not literal:
            return text
        parts = _ADVISED.split(text) if code else [text]
        return "".join(f"`{part}`" if n % 2 else _inert(part) for n, part in enumerate(parts))

    def markdown(block: Block) -> str:
        match block:
            case Heading(text):
                return f"### {inline(text)}"
            case Text(text):
                return inline(text, code=True)
            case Bullets(items):
                return "\n".join(f"- {inline(item, code=True)}" for item in items)
            case Code(text):
                return "\n".join(f"    {printable(line)}" for line in text.splitlines())
            case Table(header, rows):
                lines = [header, ["---"] * len(header), *rows]
                return "\n".join(f"| {' | '.join(map(inline, line))} |" for line in lines)

    return "\n\n".join(filter(None, map(markdown, blocks)))
