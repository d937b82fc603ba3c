"""The sections of a calibration report."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import compress

from judgekit.advice import option, step
from judgekit.calibration.calibration import Calibration, standing_of
from judgekit.calibration.criterion import CriterionCalibration
from judgekit.certificates.history import attempts
from judgekit.display import Block, Bullets, Code, Heading, Table, Text, count, to_html
from judgekit.measuring.grades import Reason
from judgekit.measuring.judged_cases import JudgedCase
from judgekit.pipeline.lint import lint
from judgekit.views import plots
from judgekit.views.figures import HEIGHT, JUDGE, PEOPLE
from judgekit.views.report.markup import EXPANDED_CASES, Html, fill, judge_said, pictures

MAX_CASE_BYTES = 4_000_000
MAX_CASES = 2000

_WORKED_EXAMPLES = re.compile(r"<example>.*</example>", re.DOTALL)


class CalibrationReport:
    """The sections of a calibration's report, for a notebook to show in any order.

    Args:
        calibration: What `certify`, `calibrate` or `Calibration.load` returned.
        texts: False leaves out the cases' texts, and whatever may quote them.
    """

    def __init__(self, calibration: Calibration, *, texts: bool = True) -> None:
        self.calibration, self.texts = calibration, texts
        self.golden, self.run = calibration.golden, calibration.run

    def summary(self, title: str = "Can we trust this judge?") -> Html:
        """The first screen: whether the judge may gate releases, why, and what to do next.

        Args:
            title: The page's heading.
        """
        values: dict[str, object] = {
            "calibration": self.calibration,
            "golden": self.golden,
            "judge": self.run.judge,
        }
        values["descriptions"] = self._descriptions()
        date, standing = self.calibration.date, standing_of(self.calibration)
        return Html(fill("summary", title=title, date=date, standing=standing, **values))

    def agreement(self) -> Html:
        """The counts of label against verdict, and the figures that rest on them."""
        parts = (
            to_html([Heading(name)]) + _confusion(each) + to_html(self._figures(each))
            for name, each in self.calibration.criteria.items()
        )
        return Html("".join(parts))

    def length(self) -> Html:
        """Levels against the outputs' length."""
        return Html(self._plots(plots.plot_length))

    def slices(self) -> Html:
        """Results by tag and by failure type."""
        tagged = self._plots(plots.plot_tags, lambda each: each.agreement.disagreement_by_tag)
        tables = self._each(lambda each: map(_without_empty_columns, each.agreement.slice_blocks()))
        advice = "No case has tags or a failure type. Add them to see where the judge is weak."
        return Html(tagged + tables or to_html([Text(advice, "quiet")]))

    def biases(self) -> Html:
        """Each bias test, and what to do about a finding."""
        drawn = self._plots(
            plots.plot_biases,
            lambda each: any(bias.main.effect for bias in each.bias.values()),
            height=HEIGHT if self.calibration.probes else 2,
        )
        wordings = ""
        if self.calibration.probes:
            tried = Table(("Wording", "Text"), list(self.golden.settings.probes))
            caution = "Read them: a rewording can change the meaning. [probes] sets your own."
            wordings = to_html([Heading("The probes' wordings"), Text(caution, "quiet"), tried])
        return Html(drawn + self._each(self._biases) + wordings)

    def disagreements(self) -> Html:
        """Every disagreement and unscored case with both sides' reasons, as far as they fit."""
        return Html("".join(self._cases(each) for each in self.calibration.criteria.values()))

    def lint(self) -> Html:
        """Signs that the set or the judge is misused."""
        return Html(to_html(lint(self.golden, [self.run.judge]).blocks()))

    def history(self) -> Html:
        """Kappa for each calibration on this set."""
        tried = Counter(attempt.criterion for attempt in attempts(self.golden))
        names = [name for name in self.calibration.criteria if tried[name] > 1]
        first = to_html([Text("This is the first calibration on this set.", "quiet")])
        return Html(pictures(plots.plot_history, self.golden, names) or first)

    def provenance(self) -> Html:
        """The exact set version, model, rubric and prompt."""
        settings, judge = self.golden.settings, self.run.judge
        answered = sorted({model for models in self.run.models.values() for model in models})
        facts = [
            ("Set", f"{self.golden.name}, version {settings.version}, {settings.mode} mode"),
            ("Cases", f"{len(self.golden.cases):,}, chosen as {settings.sampling.method}"),
            ("Raters", ", ".join(self.golden.raters())),
            ("Reviewed", settings.reviewed or "never"),
            ("Model asked for", ", then ".join(filter(None, (judge.model, judge.escalates_to)))),
            ("Model that answered", ", ".join(answered) or "not reported"),
            ("This run", self.run.usage.sentence),
            ("Bars", ", ".join(f"{bar} {value}" for bar, value in self.golden.bars if value)),
        ]
        return Html(to_html([Table(("What", "Value"), facts)]) + self._each(self._wording))

    def _descriptions(self) -> list[str]:
        """What the figures describe, with the criteria's names only where that differs."""
        names: dict[str, list[str]] = {}
        for name, each in self.calibration.criteria.items():
            names.setdefault(each.agreement.description, []).append(name)
        if len(names) == 1:
            return list(names)
        return [f"{', '.join(criteria)}: {sentence}" for sentence, criteria in names.items()]

    def _plots(
        self,
        plot: Callable[..., object],
        wanted: Callable[[CriterionCalibration], object] = lambda each: each.agreement.scored,
        height: float = HEIGHT,
    ) -> str:
        names = [name for name, each in self.calibration.criteria.items() if wanted(each)]
        return pictures(plot, self.calibration, names, height)

    def _each(self, section: Callable[[CriterionCalibration], Iterator[Block]]) -> str:
        """A section for each criterion that has one, under its name."""
        parts = {name: list(section(each)) for name, each in self.calibration.criteria.items()}
        return "".join(to_html([Heading(name), *part]) for name, part in parts.items() if part)

    def _figures(self, result: CriterionCalibration) -> Iterator[Block]:
        yield result.figures()
        if result.grade.reasons:
            yield Table(("Why it may not gate", "What to do"), _once_each(result.grade.reasons))
        if result.grade.warnings:
            yield Bullets(result.grade.warnings)

    def _biases(self, result: CriterionCalibration) -> Iterator[Block]:
        rows = [
            (bias.title, test.finding, f"{test.sentence} {test.detail}")
            for bias in result.bias.values()
            for test in bias.tests
        ]
        yield Table(("Bias", "Finding", "Test"), rows)
        for bias in result.bias.values():
            for test in (test for test in bias.tests if test.finding == "found"):
                remedy = bias.remedy
                cannot_probe = bias.name == "length" and not self.run.judge.kind.can_be_called
                if test.method == "association" and not cannot_probe:
                    check = option(probes=True) if bias.name == "length" else option("second")
                    remedy = f"Wrong labels can cause this too, so check it with {check}. {remedy}"
                yield Text(f"{test.title}. {remedy}", "warning")
                yield Bullets([f"{case}: {story}" for case, story in test.examples.items()])

    def _cases(self, result: CriterionCalibration) -> str:
        rows = result.disagreements + [row for row in result.rows if row.judge is None]
        share = len(self.calibration.criteria)
        cards: list[str] = []
        size = 0
        for row in rows[: MAX_CASES // share]:
            card = self._card(row, expanded=len(cards) < EXPANDED_CASES)
            if (size := size + len(card.encode())) > MAX_CASE_BYTES // share:
                break
            cards.append(card)

        notes = [f"{count(len(result.disagreements), 'disagreement')}."]
        if unscored := len(rows) - len(result.disagreements):
            notes.append(f"{unscored:,} unscored.")
        if result.held_out:
            notes.append(f"{count(result.held_out, 'held-out case')} are never shown.")
        if len(cards) < len(rows):
            notes.append(
                f"To keep this file small, the last {len(rows) - len(cards):,} are left out: "
                f"{step('Calibration.export')} writes them all."
            )
        head: list[Block] = [Heading(result.criterion.name), Text(" ".join(notes))]
        if causes := result.causes():
            head.append(
                Table(("Cause, as recorded in the explorer", "Cases"), causes.most_common())
            )
        return to_html(head) + "".join(cards)

    def _card(self, row: JudgedCase, *, expanded: bool) -> str:
        judge = row.judge or judge_said(row.verdict)
        changed = "label changed after the verdict" if row.consensus.after_verdict else None
        lean = row.direction if row.direction in ("lenient", "harsh") else None
        return fill(
            "case",
            verdict=row.verdict,
            rubric=self.golden.rubric,
            headline=f"label: {row.human}, judge: {judge}",
            remarks=list(filter(None, (lean, row.case.failure, *row.case.tags, changed))),
            reasons=row.consensus.reasons,
            texts=self.texts,
            expanded=expanded and self.texts,
        )

    def _wording(self, result: CriterionCalibration) -> Iterator[Block]:
        criterion, card = result.criterion, result.card
        excludes = f" It leaves out: {criterion.excludes}" if criterion.excludes else ""
        yield Text(criterion.definition + excludes)
        levels = [
            (level, meaning, "passes" if level in criterion.passing else "")
            for level, meaning in criterion.levels.items()
        ]
        yield Table(("Level", "Meaning", ""), levels)
        settings = "; ".join(f"{part} {value}" for part, value in card.parts.items())
        yield Text(f"Fingerprint {card.fingerprint}, of: {settings}.", "quiet")
        if card.prompt:
            yield Text(f"The prompt ({card.prompt_version}):")
            left_out = "(The worked examples are left out of this report.)"
            yield Code(card.prompt if self.texts else _WORKED_EXAMPLES.sub(left_out, card.prompt))


def _confusion(result: CriterionCalibration) -> str:
    counts = result.agreement.confusion
    return fill(
        "confusion",
        levels=[level.replace("_", " ") for level in result.criterion.levels],
        counts=counts,
        most=max(1, *map(max, counts)),
        colours={True: PEOPLE, False: JUDGE},
    )


def _without_empty_columns(block: Block) -> Block:
    """Where nothing passes or fails, as in pairs, no failure can be let through."""
    if not isinstance(block, Table):
        return block
    kept = [any(cell not in ("", "–") for cell in cells) for cells in zip(*block.rows, strict=True)]
    header, *rows = (list(compress(row, kept)) for row in (block.header, *block.rows))
    return Table(list(map(str, header)), rows)


def _once_each(reasons: list[Reason]) -> list[tuple[str, str]]:
    """Reasons that share a remedy share a row."""
    remedies = dict.fromkeys(reason.remedy for reason in reasons)
    return [(" ".join(r.problem for r in reasons if r.remedy == each), each) for each in remedies]
