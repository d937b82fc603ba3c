"""Signs that a set or a judge is used in a way that proves little, each with its remedy."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from judgekit.advice import option, step
from judgekit.calibration.biases import shared_family
from judgekit.calibration.criterion import SECOND_RATER_CASES
from judgekit.certificates.certificate import Certificate, set_hash
from judgekit.certificates.checks import every_check
from judgekit.copies import originals
from judgekit.display import Block, Displayed, Table, Text, count, some
from judgekit.files import now
from judgekit.golden.golden_set import GoldenSet, one_sided, stale_notice
from judgekit.golden.labels import Consensus
from judgekit.judging.judge import Judge
from judgekit.judging.model_names import alias_warning, suits_zero_temperature
from judgekit.judging.runs import JudgeCard
from judgekit.rubric import Criterion

if TYPE_CHECKING:
    import pandas as pd

SPOT_CHECK_DAYS = 14

_CODE_COULD_CHECK = {
    "valid JSON or another format": (
        r"\b((in)?valid|(well-|mal)formed|broken|(un)?pars\w+|conforms?)\b"
        r".{0,30}\b(json|xml|yaml|schema)\b"
        r"|\b(json|xml|yaml)\b.{0,30}\b((in)?valid|(well-|mal)formed|broken|parses?)\b"
    ),
    "an exact value": (
        r"\bexact(ly)? (the )?(amount|total|number|value|price|match)"
        r"|\b(equals?|exactly|equal to) [$€£]?\d"
        r"|\b(amount|total|price)\b.{0,40}\b(exactly|equals)\b"
    ),
    "a length limit": (
        r"\d+ (words|characters|sentences|tokens|lines)\b|\b(word|character) limit\b"
        r"|\btoo (long|short)\b"
    ),
    "a contained string": (
        r"\b(contains?|includes?|mentions?|starts with|ends with) "
        r"(the (exact )?(word|phrase|string|text)\b|[\"“'`])"
    ),
}
_SEVERAL_THINGS = re.compile(
    r"\b(is|are|be) (both )?\w+(, \w+)*,? and \w+(\.|,|$)|\band (also|is|does|has)\b"
    r"|\bas well as\b|\?.+\?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class LintFinding:
    """`advice` marks a guess from the wording, which may be wrong."""

    rule: str
    subject: str | None
    problem: str
    remedy: str
    advice: bool = False

    @property
    def code(self) -> str:
        return f"{self.rule}:{self.subject}" if self.subject else self.rule


@dataclass(frozen=True, repr=False)
class LintResult(Displayed):
    findings: list[LintFinding]
    silenced: int

    @property
    def exit_code(self) -> int:
        return int(any(not finding.advice for finding in self.findings))

    def to_dict(self) -> dict[str, Any]:
        findings = [{"code": finding.code, **asdict(finding)} for finding in self.findings]
        return {"findings": findings, "silenced": self.silenced}

    def frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.to_dict()["findings"])

    def blocks(self) -> Iterator[Block]:
        if not self.findings:
            yield Text("No sign of misuse.", "good")
        else:
            rows = [
                (f"{x.code} (advice)" if x.advice else x.code, x.problem, x.remedy)
                for x in self.findings
            ]
            yield Table(("Finding", "Problem", "Remedy"), rows)
            how = f'ignore = ["{self.findings[-1].code}"]'
            yield Text(f"To silence one, add {how} under [lint] in golden.toml.", "quiet")
        if self.silenced:
            yield Text(f"{count(self.silenced, 'finding')} silenced in golden.toml.", "quiet")


def lint(golden: GoldenSet, judges: Iterable[JudgeCard] | None = None) -> LintResult:
    """Find signs of misuse in a set and its judges.

    Args:
        golden: The set to check.
        judges: The cards of the judges to check, such as `run.judge`. By default, the set's own.
    """
    if not golden.rubric.criteria:
        golden.rubric.require_written()
    files = {file.stem: file for file in sorted(golden.path.glob("judges/*.toml"))}
    if judges is None:
        judges = [Judge.open(file).card(golden.rubric) for file in files.values()]
    found = list(_upkeep(golden))
    for name, cases in golden.consensus().items():
        found += _wording(golden, golden.rubric[name])
        found += _labels(golden, name, cases)
    for judge in judges:
        found += _judge(golden, judge)
        if judge.name in files:
            found += _settings(Judge.open(files[judge.name]))
    ignored = set(golden.settings.lint.ignore)
    kept = [finding for finding in found if not {finding.code, finding.rule} & ignored]
    return LintResult(sorted(kept, key=lambda finding: finding.advice), len(found) - len(kept))


def _upkeep(golden: GoldenSet) -> Iterator[LintFinding]:
    settings = golden.settings
    if not settings.owner.strip():
        yield LintFinding(
            "no-owner", None, "Nobody owns this set.", "Name an owner in golden.toml."
        )
    reviewed = settings.reviewed
    if reviewed is None or (now().date() - reviewed).days > golden.bars.max_age_days:
        problem = f"The last review was on {reviewed}." if reviewed else "It was never reviewed."
        remedy = "Check that the cases still look like real outputs, then update the date."
        yield LintFinding("review-overdue", None, problem, remedy)
    firsts = enumerate(originals(golden.cases))
    copied = [golden.cases[place].id for place, first in firsts if first != place]
    origin = golden.origin
    if copied:
        problem = f"Copies of another case, which add no evidence: {some(copied)}."
        # In a draw they show how often the system says the same thing.
        drawn = bool(origin.draws)
        remedy = "Label more to make up for them." if drawn else "Put new cases in their place."
        yield LintFinding("copies", None, problem, remedy, advice=drawn)
    if origin.weights_unknown:
        problem = "Its draw recorded no weights, so its figures may flatter a judge."
        yield LintFinding("no-weights", None, problem, origin.weights_unknown, advice=True)
    files = sorted((golden.path / "certificates").glob("*.json"))
    certificates = filter(None, (Certificate.find(golden, file.stem) for file in files))
    hashes = {each.set_hash for each in certificates if each.set_version == settings.version}
    if hashes and hashes != {set_hash(golden)}:
        problem = (
            f"The rubric or the cases were edited, but it is still version {settings.version}."
        )
        yield LintFinding("version-unchanged", None, problem, "Raise the version in golden.toml.")


def _wording(golden: GoldenSet, criterion: Criterion) -> Iterator[LintFinding]:
    name = criterion.name
    if criterion.unwritten:
        remedy = "Write its definition and the meaning of each level."
        yield LintFinding("undefined", name, "A placeholder stands for its wording.", remedy)
    if not criterion.passing and not golden.rubric.mode.compares:
        remedy = "Set pass to the lowest level that you would ship."
        yield LintFinding("no-pass-line", name, "Without a pass line, nothing can fail.", remedy)
    yield from wording_findings(name, criterion.definition)


def wording_findings(name: str, text: str) -> list[LintFinding]:
    """Advice on the English wording of a criterion, or of a kind of failure, called `name`."""
    findings = []
    if asked := [what for what, marks in _CODE_COULD_CHECK.items() if re.search(marks, text, re.I)]:
        problem = f"It seems to ask for {asked[0]}."
        remedy = "Assert it in code, which is free and never wrong about it."
        findings.append(LintFinding("code-could-check", name, problem, remedy, advice=True))
    if _SEVERAL_THINGS.search(text):
        problem = "It seems to ask several things."
        remedy = "Split it into one criterion for each, so that a low score says what is wrong."
        findings.append(LintFinding("several-things", name, problem, remedy, advice=True))
    return findings


def _labels(golden: GoldenSet, name: str, cases: Mapping[str, Consensus]) -> Iterator[LintFinding]:
    bars = golden.bars
    by_people = any(standing.source == "human" for standing in cases.values())
    # Stale labels matter while the set is short of current ones.
    is_short = not by_people or len(cases) < len(golden.cases)
    if is_short and (stale := stale_notice(golden, name)):
        problem = "Labels from before an edit no longer count."
        enough = by_people and len(cases) >= bars.min_cases
        yield LintFinding("stale-labels", name, problem, stale, advice=enough)
    elif not by_people:
        remedy = f"Label the set yourself with {step('label')}."
        yield LintFinding("no-human-labels", name, "No person has labelled a case.", remedy)
    if len(cases) < bars.min_cases:
        problem = f"It has labels that count on {count(len(cases), 'case')}."
        yield LintFinding("too-small", name, problem, f"Label {bars.min_cases} or more.")
    shared = sum(len(standing.votes) > 1 for standing in cases.values())
    if cases and shared < SECOND_RATER_CASES:
        problem = f"A second rater has labelled {count(shared, 'case')}."
        remedy = (
            f"Have a colleague label {SECOND_RATER_CASES}, to show that the criterion is clear."
        )
        yield LintFinding("one-rater", name, problem, remedy, advice=bars.min_raters == 1)
    skew = one_sided(name, (standing.level for standing in cases.values()))
    # A draw is as one-sided as the outputs really are.
    if skew and not golden.origin.draws:
        remedy = f"{step('draw')} with {option('by')} finds a wider range."
        yield LintFinding("one-sided", name, skew, remedy)


def _judge(golden: GoldenSet, judge: JudgeCard) -> Iterator[LintFinding]:
    for model in filter(None, (judge.model, judge.escalates_to)):
        if alias_warning(model):
            problem = f"{model} looks like an alias, which can change without notice."
            yield LintFinding("unpinned-model", judge.name, problem, "Name a dated version.", True)
    if shared := shared_family(golden, judge.family):
        yield LintFinding("same-family", judge.name, shared, "Use a judge of another family.", True)
    certificate = Certificate.find(golden, judge.name)
    if certificate and any(each.grade != "unusable" for each in certificate.criteria.values()):
        checks = every_check(golden).items()
        ages = [(now() - c.time).days for name, c in checks if name.startswith(f"{judge.name}/")]
        if min([certificate.age_days, *ages]) > SPOT_CHECK_DAYS:
            problem = f"Nobody has checked its verdicts in the last {SPOT_CHECK_DAYS} days."
            remedy = f"Run {step('spot_check')} every week."
            yield LintFinding("no-spot-check", judge.name, problem, remedy)


def _settings(judge: Judge) -> Iterator[LintFinding]:
    settings = judge.settings
    takes_zero = judge.kind == "chat" and suits_zero_temperature(settings.model)
    if takes_zero and settings.temperature is None:
        problem = "It sets no temperature, so the provider's applies, and verdicts vary by run."
        remedy = "Add temperature = 0 to the judge's file, then calibrate again."
        yield LintFinding("no-temperature", judge.name, problem, remedy, advice=True)
