"""The sections of a calibration's report."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import compress
from typing import Any

import pandas as pd

from judgekit.advice import step
from judgekit.calibration.biases import Bias
from judgekit.calibration.calibration import Calibration, CriterionResult
from judgekit.certificates.tries import history
from judgekit.display import (
    Block,
    Bullets,
    Code,
    Heading,
    Table,
    Text,
    count,
    number,
    percent,
    share,
    to_html,
)
from judgekit.measuring.agreement import Agreement
from judgekit.pipeline.lint import lint
from judgekit.reasons import Reason, irregular
from judgekit.views import plots
from judgekit.views.figures import HEIGHT, JUDGE, PEOPLE, pictures
from judgekit.views.report.rendering import Html, case_card, fill, judge_said
from judgekit.views.widgets.explorer import count_causes, with_causes

MAX_CASE_BYTES = 4_000_000
REASONS_ON_A_CARD = 4


class CalibrationReport:
    """The sections of a calibration's report, for a notebook to show in any order.

    Args:
        calibration: What `certify`, `calibrate` or `Calibration.load` returned.
        texts: False leaves out the cases' texts and whatever may quote them: reasons, notes, the
            prompt and the names of failure types. Ids and tags stay.
    """

    def __init__(self, calibration: Calibration, *, texts: bool = True) -> None:
        self.calibration = calibration if texts else _with_numbered_failures(calibration)
        self.golden, self.run, self.texts = calibration.golden, calibration.run, texts

    def summary(self, title: str = "Can we trust this judge?") -> Html:
        """The first screen: whether the judge may gate releases, what to do next, and why.

        Args:
            title: The page's heading.
        """
        calibration = self.calibration
        described = {name: x.agreement.description for name, x in calibration.criteria.items()}
        notes = [f"{name}: {sentence}" for name, sentence in described.items()]
        if len(alike := set(described.values())) == 1:
            notes = list(alike)
        page = fill(
            "summary",
            title=title,
            calibration=calibration,
            cards=[_card(calibration, name) for name in calibration.criteria],
            notes=[*notes, *calibration.warnings],
        )
        return Html(page)

    def agreement(self) -> Html:
        """The counts of label against verdict, the figures that rest on them, and the draw."""
        parts = (
            to_html([Heading(name)]) + _confusion(each) + to_html(_figures(each))
            for name, each in self.calibration.criteria.items()
        )
        return Html("".join(parts))

    def length(self) -> Html:
        """Levels against the outputs' length."""
        scored = self._names(lambda each: each.agreement.scored)
        return Html(pictures(plots.plot_length, self.calibration, scored))

    def slices(self) -> Html:
        """Results by tag and by failure type."""
        tagged = self._names(lambda each: each.agreement.disagreement_by_tag)
        charts = pictures(plots.plot_tags, self.calibration, tagged)
        tables = self._each(lambda each: map(_without_empty_columns, each.agreement.slice_blocks()))
        advice = "No case has tags or a failure type. Add them to see where the judge is weak."
        return Html(charts + tables or to_html([Text(advice, "quiet")]))

    def biases(self) -> Html:
        """Each bias test, and what to do about a finding."""
        probes = self.calibration.probes
        tested = self._names(lambda each: any(bias.main.effect for bias in each.bias.values()))
        page = pictures(plots.plot_biases, self.calibration, tested, HEIGHT if probes else 2)
        page += self._each(_biases)
        if probes:
            caution = "Check that none changes an output's meaning. [probes] sets your own."
            tried = Table(("Wording", "Text"), list(self.golden.settings.probes))
            page += to_html([Heading("How outputs were reworded"), Text(caution, "quiet"), tried])
        return Html(page)

    def disagreements(self) -> Html:
        """Every disagreement and unscored case with both sides' reasons, as far as they fit."""
        return Html("".join(map(self._cases, self.calibration.criteria.values())))

    def lint(self) -> Html:
        """Signs that the set or the judge is misused."""
        return Html(to_html(lint(self.golden, [self.run.judge]).blocks()))

    def history(self) -> Html:
        """Kappa for each calibration on this set."""
        tried = history(self.golden).criterion.value_counts()
        names = [name for name in self.calibration.criteria if tried.get(name, 0) > 1]
        first = to_html([Text("This is the first calibration on this set.", "quiet")])
        return Html(pictures(plots.plot_history, self.golden, names) or first)

    def provenance(self) -> Html:
        """The exact set version, model, rubric and prompt."""
        settings, judge = self.golden.settings, self.run.judge
        population = self.calibration[None].agreement.population
        answered = sorted({model for models in self.run.models.values() for model in models})
        bars = (
            f"{bar} {', '.join(v) or 'none' if isinstance(v, tuple) else v}"
            for bar, v in self.golden.bars
        )
        cases = f"{len(self.golden.cases):,}"
        facts = [
            ("Set", f"{self.golden.name}, version {settings.version}, {settings.mode} mode"),
            ("Cases", f"{cases}, drawn from {population}" if population else cases),
            ("Raters", ", ".join(self.golden.raters())),
            ("Reviewed", settings.reviewed or "never"),
            ("Model asked for", ", then ".join(filter(None, (judge.model, judge.escalates_to)))),
            ("Model that answered", ", ".join(answered) or "not reported"),
            ("This run", self.run.usage.sentence),
            ("Bars", "; ".join(bars)),
        ]
        return Html(to_html([Table(("What", "Value"), facts)]) + self._each(self._wording))

    def _names(self, wanted: Callable[[CriterionResult], object]) -> list[str]:
        return [name for name, each in self.calibration.criteria.items() if wanted(each)]

    def _each(self, section: Callable[[CriterionResult], Iterator[Block]]) -> str:
        """A section for each criterion that has one, under its name."""
        parts = {name: list(section(each)) for name, each in self.calibration.criteria.items()}
        return "".join(to_html([Heading(name), *part]) for name, part in parts.items() if part)

    def _cases(self, result: CriterionResult) -> str:
        shown = with_causes(result, self.golden.diagnoses(self.run.judge.name))
        rows = shown[shown.direction != "agrees"]
        cards: list[str] = []
        room = MAX_CASE_BYTES // len(self.calibration.criteria)
        for place, row in enumerate(rows.itertuples()):
            card = self._case(result, row, place)
            room -= len(card.encode())
            if room < 0:
                break
            cards.append(card)

        unscored = (rows.direction == "unscored").sum()
        notes = [f"{count(len(rows) - unscored, 'disagreement')}."]
        if unscored:
            notes.append(f"{unscored:,} unscored.")
        if held_out := (result.table.held_out & result.table.human.notna()).sum():
            notes.append(f"{count(held_out, 'held-out case')} are never shown.")
        if len(cards) < len(rows):
            notes.append(
                f"To keep this file small, the last {len(rows) - len(cards):,} are left out: "
                f"{step('Calibration.export')} writes them all."
            )
        causes = _causes(shown if self.texts else shown.assign(mistake=""))
        top = to_html([Heading(result.criterion.name), Text(" ".join(notes)), *causes])
        return top + "".join(cards)

    def _case(self, result: CriterionResult, row: Any, place: int) -> str:
        verdict, consensus = result.verdicts[row.case], result.consensus[row.case]
        remarks = [row.direction] if row.direction in ("lenient", "harsh") else []
        remarks += filter(None, (row.failure, *row.tags))
        if consensus.after_verdict or row.status == "not_blind":
            remarks.append(f"changed to {consensus.level} after the verdict")
        return case_card(
            verdict,
            self.golden.rubric,
            place,
            headline=f"label: {row.human}, judge: {row.judge or judge_said(verdict)}",
            remarks=remarks,
            reasons=consensus.reasons,
            texts=self.texts,
        )

    def _wording(self, result: CriterionResult) -> Iterator[Block]:
        criterion, card = result.criterion, self.run.judge.criteria[result.criterion.name]
        excludes = f" It leaves out: {criterion.excludes}" if criterion.excludes else ""
        yield Text(criterion.definition + excludes)
        levels = [
            (level, meaning, "passes" if level in criterion.passing else "")
            for level, meaning in criterion.levels.items()
        ]
        yield _without_empty_columns(Table(("Level", "Meaning", ""), levels))
        settings = "; ".join(f"{part} {value}" for part, value in card.parts.items())
        yield Text(f"Fingerprint {card.fingerprint}, of: {settings}.", "quiet")
        if card.prompt and self.texts:
            yield Text(f"The prompt ({card.prompt_version}):")
            yield Code(card.prompt)
        elif card.prompt:
            yield Text("The prompt is left out, as its guidance and examples may quote cases.")


def _card(calibration: Calibration, name: str) -> dict[str, Any]:
    """What the first screen says of one criterion."""
    result, grade_on = calibration[name], calibration.golden.bars.grade_on
    found, grade = result.agreement, result.grade
    scope = " on pass or fail" if found.scale.merges(grade_on) else ""
    figures = {
        f"matches the labels{scope}": percent(found.agreement_on(grade_on)),
        f"kappa{scope}": number(found.kappa_on(grade_on)),
        "of failures let through": percent(found.false_pass),
    }
    # The best grade alone does not let a judge gate.
    is_held_back = grade.name == "gate" and not calibration.may_gate(name)
    return {
        "result": result,
        "tone": "warning" if is_held_back else grade.tone,
        "figures": {caption: text for caption, text in figures.items() if text != "undefined"},
        "reasons": grade.reasons[:REASONS_ON_A_CARD],
        "held_against": irregular(found.missing) if found.missing else None,
        "biases": _possible_biases(result),
    }


def _confusion(result: CriterionResult) -> str:
    """Rows are labels. In a drawn set, each count comes with the share that it stands for."""
    squares = result.table.query("weight > 0").groupby(["human", "judge"], observed=False).weight
    counts, weights = squares.size().unstack(), squares.sum().unstack()
    is_weighted = _is_stratified(result) and weights.any(axis=None)
    shares = weights / weights.to_numpy().sum() if is_weighted else None
    return fill("confusion", counts=counts, shares=shares, colours={True: PEOPLE, False: JUDGE})


def _is_stratified(result: CriterionResult) -> bool:
    return len(result.agreement.strata or ()) > 1


def _causes(rows: pd.DataFrame) -> Iterator[Block]:
    found = [
        (cause["title"], cause["count"], ", ".join(f"{m} ({n})" for m, n in cause["mistakes"]))
        for cause in count_causes(rows)
        if cause["count"]
    ]
    if found:
        header = ("Cause, as recorded in the explorer", "Cases", "Mistakes")
        yield _without_empty_columns(Table(header, found))


def _figures(result: CriterionResult) -> Iterator[Block]:
    yield result.figures()
    if _is_stratified(result):
        strata = result.agreement.strata or []
        total, rows = sum(stratum.outputs for stratum in strata), []
        for stratum in strata:
            labelled = sum(map(sum, stratum.counts))
            agreeing = sum(row[rank] for rank, row in enumerate(stratum.counts))
            outputs = f"{stratum.outputs:,} ({share(stratum.outputs / total)})"
            rows.append((stratum.name, outputs, f"{labelled:,}", f"{agreeing:,}"))
        yield Table(("Group of the draw", "Outputs", "Labelled", "Judge agrees on"), rows)
    if len(result.grade.reasons) > REASONS_ON_A_CARD:
        yield Table(("Why it may not gate",), [(each.problem,) for each in result.grade.reasons])
    if result.grade.warnings:
        yield Bullets(result.grade.warnings)


def _possible_biases(result: CriterionResult) -> list[Bias]:
    """Only a pair has a position."""
    is_pair = result.agreement.scale.compares
    return [bias for bias in result.bias.values() if bias.name != "position" or is_pair]


def _biases(result: CriterionResult) -> Iterator[Block]:
    tests = [(bias, test) for bias in _possible_biases(result) for test in bias.tests]
    rows = [(bias.title, test.outcome, f"{test.sentence} {test.detail}") for bias, test in tests]
    yield Table(("Bias", "Finding", "Test"), rows)
    for bias, test in tests:
        # An association that a probe has since ruled out calls for no remedy.
        if test.finding == bias.finding == "found":
            doubt = "" if test.method == "probe" else "Wrong labels can cause this too. "
            yield Text(f"{bias.title} bias is {test.outcome}. {doubt}{bias.remedy}", "warning")
            yield Bullets([f"{case}: {story}" for case, story in test.examples.items()])


def _without_empty_columns(block: Block) -> Block:
    """Where nothing passes or fails, as in pairs, no failure can be let through."""
    if not isinstance(block, Table):
        return block
    kept = [any(cell not in ("", "–") for cell in cells) for cells in zip(*block.rows, strict=True)]
    header, *rows = (list(compress(row, kept)) for row in (block.header, *block.rows))
    return Table(list(map(str, header)), rows)


def _with_numbered_failures(calibration: Calibration) -> Calibration:
    """Failure types are typed freely, and may quote a case. This calls them "type 1" and so on."""
    typed = dict.fromkeys(case.failure for case in calibration.golden.cases if case.failure)
    names = {failure: f"type {number}" for number, failure in enumerate(typed, 1)}

    def renamed(reason: Reason) -> Reason:
        facts = {k: names.get(v, v) if k == "failure" else v for k, v in reason.facts.items()}
        return Reason(reason.code, facts)

    def numbered(result: CriterionResult) -> CriterionResult:
        found, grade = result.agreement, result.grade
        reasons, remedy = list(map(renamed, grade.reasons)), grade.remedy and renamed(grade.remedy)
        table = found.table.assign(failure=found.table.failure.map(names))
        grade = replace(grade, reasons=reasons, remedy=remedy)
        return replace(result, agreement=Agreement(table, found.scale), grade=grade)

    criteria = {name: numbered(result) for name, result in calibration.criteria.items()}
    return replace(calibration, criteria=criteria)
