"""Agreement for a table that already holds both people's labels and a judge's scores."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from judgekit.cases import as_tags
from judgekit.cuts import check_cuts, cut_level
from judgekit.display import Block, Displayed, Text, count, some
from judgekit.errors import InputError, choices
from judgekit.golden.settings import Bars
from judgekit.importing.levels import order_levels, renamer
from judgekit.measuring.agreement import Agreement, Basis, LabelledStratum, Scale
from judgekit.measuring.figures import CaseStrata, measure
from judgekit.measuring.grades import Grade, Reason, grade
from judgekit.measuring.pass_rates import LabelCounts, PassRate, corrected_rate, raw_rate
from judgekit.modes import PAIR_LEVELS
from judgekit.rubric import MAX_LEVELS, level_key
from judgekit.stats.agreement import confusion
from judgekit.stats.significance import fisher_higher
from judgekit.tables.table import DataTable, TableSource, is_missing, read_table

if TYPE_CHECKING:
    import pandas as pd

MAX_TABLE_LEVELS = 11
NOT_BY_CHANCE = 0.001

HowDrawn = Literal["random", "by_verdict", "curated"]


@dataclass(frozen=True, repr=False)
class TableAgreement(Displayed):
    agreement: Agreement
    grade: Grade
    rate: PassRate | None

    def to_dict(self) -> dict[str, Any]:
        rate = self.rate.to_dict() if self.rate else {}
        return self.agreement.to_dict() | self.grade.to_dict() | rate

    def frame(self) -> "pd.DataFrame":
        """The figures as one row."""
        import pandas as pd

        return pd.DataFrame([self.to_dict()])

    def blocks(self) -> Iterator[Block]:
        yield from self.grade.blocks()
        yield self.agreement.figures()
        yield self.agreement.confusion_table()
        yield from self.agreement.slice_blocks()
        if self.rate:
            yield Text(self.rate.sentence)
        certify = "`judgekit import` turns this table into a golden set that can be certified."
        yield Text(f"Next: {self.grade.next_step if self.grade.reasons else certify}")


def agree(
    source: TableSource,
    *,
    human: str,
    judge: str,
    levels: Sequence[str] | None = None,
    pass_level: str | None = None,
    rename: Mapping[str, str] | None = None,
    cuts: Sequence[float] = (),
    drawn: HowDrawn = "random",
    tags: str | None = None,
    failure: str | None = None,
    group: str | None = None,
    encoding: str | None = None,
) -> TableAgreement:
    """Compare two columns of a file or a DataFrame. `levels` run from worst to best.

    With `pass_level`, rows without a label count toward the pass rate, and `drawn` says how the
    labelled rows were chosen. `tags`, `failure` and `group` name columns, and default to their own.
    `rename` translates values in both columns, and a value that becomes "" counts as blank.
    """
    table = read_table(source, columns=[human, judge], encoding=encoding)
    labels, scores = (_spellings(table, column, rename) for column in (human, judge))
    labelled = [row for row, label in enumerate(labels) if label is not None]
    if not labelled:
        raise InputError(f"{table.name}: the column {human!r} holds no labels.")
    scale = _scale(table, labels, [] if cuts else scores, levels, pass_level)
    known = {level_key(level): level for level in scale.levels}
    as_level = {text: known.get(level_key(text)) for text in {*labels, *scores} if text is not None}
    for row in labelled:
        if as_level[labels[row]] is None:
            raise InputError(
                f"{table.place(row)}: {labels[row][:80]!r} is not a level. "
                f"{choices(labels[row], scale.levels)} To skip it, add --rename VALUE=."
            )
    check_cuts(cuts, scale.levels)
    people = [as_level[labels[row]] or "" for row in labelled]
    verdicts = [cut_level(s, cuts, scale.levels) if cuts else as_level.get(s) for s in scores]
    unread = sorted({text for text, to in zip(scores, verdicts, strict=True) if text and not to})
    if unread and not any(verdicts):
        raise InputError(
            f"{table.name}: no value in {judge!r} ({_quoted(unread)}) is one of the levels "
            f"({_quoted(scale.levels)}). Translate them with --rename VALUE=LEVEL or, if they are "
            "numeric scores, use --cuts."
        )

    def optional(column: str | None, usual: str) -> list[Any]:
        values = table.column(column or usual) if column or table.has(usual) else []
        return [values[row] for row in labelled] if values else []

    def groups(rows: Sequence[int]) -> list[str] | None:
        names = table.column(group or "group") if group or table.has("group") else []
        return [
            f"\0{row}" if is_missing(names[row]) else str(names[row]).strip()
            for row in (rows if names else ())
        ] or None

    population = f"the {count(len(table), 'row')}" if len(labelled) < len(table) else None
    strata = _by_verdict(scale, verdicts, labelled) if drawn == "by_verdict" else None
    found = measure(
        scale,
        people,
        [verdicts[row] for row in labelled],
        groups=groups(labelled),
        tags=[as_tags(value) for value in optional(tags, "tags")],
        failures=[value and str(value).strip() for value in optional(failure, "failure")],
        basis=Basis(None if drawn == "curated" else population),
        drawn=strata if population else None,
    )
    reasons = list(_doubts_of_the_draw(scale, drawn, verdicts, labelled))
    rate = None
    if pass_level is not None:
        rate = _rate(found, drawn, people, labelled, verdicts, groups(range(len(table))))
    return TableAgreement(found, _grade(found, unread, reasons), rate)


def _by_verdict(scale: Scale, verdicts: list[str | None], labelled: list[int]) -> CaseStrata:
    """Strata by the judge's level or, if a level has no label, by its pass or fail."""
    names = [level or "unscored" for level in verdicts]
    if scale.passing and {names[row] for row in labelled} != set(names):
        names = ["passed" if level in scale.passing else "not passed" for level in verdicts]
    sizes = Counter(names)
    codes = {name: code for code, name in enumerate(sizes)}
    strata = [LabelledStratum(name=name, outputs=size, counts=[]) for name, size in sizes.items()]
    return CaseStrata(strata, [codes[names[row]] for row in labelled])


def _doubts_of_the_draw(
    scale: Scale, drawn: HowDrawn, verdicts: list[str | None], labelled: list[int]
) -> Iterator[Reason]:
    others = len(verdicts) - len(labelled)
    if drawn == "by_verdict" and not others:
        yield Reason(
            "The rows were chosen by verdict, and nothing shows how common each verdict is, so "
            "these figures may flatter the judge.",
            "Add the judged rows that have no label, with their label left blank.",
        )
    if drawn == "random" and others and scale.passing:
        failed = sum(verdicts[row] not in scale.passing for row in labelled)
        others_failed = sum(level not in scale.passing for level in verdicts) - failed
        if fisher_higher(failed, len(labelled), others_failed, others) < NOT_BY_CHANCE:
            yield Reason(
                "The labelled rows hold too many of the judge's fails to be a random sample, so "
                "these figures may flatter it.",
                "Say how they were chosen, with --drawn by_verdict or --drawn curated.",
            )


def _spellings(table: DataTable, column: str, rename: Mapping[str, str] | None) -> list[Any]:
    texts = [None if value is None else str(value) for value in table.column(column)]
    new_name = renamer(rename)
    renamed = {text: new_name(text) or None for text in set(texts) if text}
    return [renamed.get(text or "") for text in texts]


def _quoted(texts: Sequence[str]) -> str:
    return some(repr(text[:30]) for text in texts)


def _scale(
    table: DataTable,
    labels: list[str | None],
    scores: list[str | None],
    declared: Sequence[str] | None,
    pass_level: str | None,
) -> Scale:
    levels, ordered = _levels(table, labels, scores, declared)
    if len(levels) > MAX_TABLE_LEVELS:
        raise InputError(
            f"{table.name}: there are {len(levels):,} different values ({some(levels)}), and "
            f"agreement needs a few levels. Check the columns, or cut scores up with --cuts."
        )
    if pass_level is None:
        return Scale(tuple(levels), tuple(levels[1:]) * (ordered and len(levels) == 2), ordered)
    keys = [level_key(level) for level in levels]
    if level_key(pass_level) not in keys:
        raise InputError(f"--pass {pass_level} is not a level. {choices(str(pass_level), levels)}")
    line = keys.index(level_key(pass_level))
    if not ordered and len(levels) == 2:
        return Scale((levels[1 - line], levels[line]), (levels[line],))
    if not ordered or line == 0:
        raise InputError(
            f"--pass {pass_level} needs a worse level that fails. List the levels from worst to "
            "best, as in --levels bad,fair,good."
        )
    return Scale(tuple(levels), tuple(levels[line:]))


def _levels(
    table: DataTable,
    labels: list[str | None],
    scores: list[str | None],
    declared: Sequence[str] | None,
) -> tuple[list[str], bool]:
    """The levels, and whether they are known to run from worst to best."""
    try:
        levels = order_levels([] if declared else labels, declared, table.name)
    except InputError:
        if declared:
            raise
        spellings = {level_key(text): text.strip() for text in dict.fromkeys(labels) if text}
        return [spellings[key] for key in sorted(spellings)], False
    if not declared and all(map(_is_whole, levels)):
        # A number that only the judge used, or that nobody did, is still a step of the scale.
        steps = {int(level_key(text)) for text in {*levels, *scores} if text and _is_whole(text)}
        stride = math.gcd(*(step - min(steps) for step in steps)) or 1
        filled = range(min(steps), max(steps) + 1, stride)
        short = (max(steps) - min(steps)) // stride < MAX_TABLE_LEVELS
        levels = list(map(str, filled if short else sorted(steps)))
    return levels, [level_key(level) for level in levels] != list(PAIR_LEVELS)


def _is_whole(text: str) -> bool:
    return len(text) < 20 and level_key(text).removeprefix("-").isdecimal()


def _grade(found: Agreement, unread: list[str], reasons: list[Reason]) -> Grade:
    levels, warnings = found.scale.levels, []
    if unread:
        warnings.append(
            f"The judge's column has {count(len(unread), 'value')} that no label uses, counted as "
            f"unscored: {_quoted(unread)}. If they are levels, list all with --levels or "
            "translate them with --rename; if they are numeric scores, use --cuts."
        )
    if not found.scale.ordered and [level_key(level) for level in levels] != list(PAIR_LEVELS):
        reasons.append(
            Reason(
                "The order of the levels is unknown, and with it which failures the judge misses.",
                "List the levels from worst to best with --levels, and add --pass. "
                "--rename N/A= skips a value that is no level.",
            )
        )
    if len(levels) > MAX_LEVELS:
        warnings.append(f"Nobody tells {len(levels)} levels apart reliably. Use 2 to {MAX_LEVELS}.")
    warnings.append(
        "This grade rests on the table alone. A certificate also checks raters, quotes and biases."
    )
    return grade(found, Bars(), reasons, warnings)


def _rate(
    found: Agreement,
    drawn: HowDrawn,
    people: list[str],
    labelled: list[int],
    verdicts: list[str | None],
    groups: list[str] | None,
) -> PassRate:
    passing = found.scale.passing
    passed = [level in passing for level in verdicts]
    table = confusion([level in passing for level in people], [passed[row] for row in labelled], 2)
    labels = LabelCounts(table[None], effect=found.design_effect)
    if drawn == "by_verdict" and not found.weighting:
        note = "No correction can be made without the judged rows that have no label."
        return raw_rate(passed, groups).model_copy(update={"note": note})
    if found.weighting:
        labels = LabelCounts.by_stratum(found.weighting.strata, len(passing), found.design_effect)
    return corrected_rate(passed, groups, labels, among_them=True, sampled=drawn != "curated")
