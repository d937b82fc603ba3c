"""Outputs that were judged already: a saved run, or another tool's scores and its judge file."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import floor, isfinite, log10
from pathlib import Path
from typing import Any
from unicodedata import category, normalize

import tomlkit

from judgekit import workspace
from judgekit.advice import option, step
from judgekit.cases import Case, as_text
from judgekit.display import some
from judgekit.errors import InputError, choices
from judgekit.files import PathLike, now, read_log, read_merged_text, read_text, read_toml, validate
from judgekit.golden.golden_set import GoldenSet
from judgekit.importing.case_rows import CaseRows, optional_column, read_cases
from judgekit.importing.exports import Contents, ToolScore, dig
from judgekit.importing.intake import Intake, PerCriterion, by_criterion
from judgekit.judging.judge import Judge
from judgekit.judging.outside import FILE_HEAD, PROVIDER, Score, prompt_hash, same_model
from judgekit.judging.runs import Run
from judgekit.levels import check_cuts, level_key
from judgekit.rubric import Criterion, Rubric
from judgekit.tables.table import is_missing

_NUMBER = re.compile(r"(?i)[+-]?(\d*[.,]?\d+(e[+-]?\d+)?|nan|inf)")
_PREFIX = f"{PROVIDER}/"

Keys = dict[str, Any]


@dataclass
class OutsideJudge:
    """What an import or a draw is told of a judge, over what its file in the set `folder` says.

    `import_cases` describes each argument. `metrics` is the tool's name for each criterion's
    score: in a table, its column.
    """

    folder: Path
    name: str
    prompt: PathLike | None
    model: str | None
    metrics: Mapping[str, str]
    cuts: PerCriterion[float]
    rename: Mapping[str, str] | None
    note_column: str | None

    def __post_init__(self) -> None:
        if not self.name:
            raise InputError(f"Scores belong to a judge. Name it with {option(judge='NAME')}.")
        self._open(self.name)
        # A tuned copy reads the original's scores, so that is where they must go.
        if original := self._declared.get("scores_of"):
            self._open(str(original))
        if self._declared and not is_outside_judge(self.folder, self.name):
            raise InputError(
                f"{self._path} is a judge that judgekit runs. Give {option('judge')} another name."
            )
        if not (self.prompt or self._declared):
            raise InputError(
                f"{self.name}: add {option(judge_prompt='FILE')}, with the prompt or the criteria "
                "that the judge is given. A certificate holds for that prompt only."
            )
        self.metrics = self.metrics or {
            criterion: metric
            for criterion in self._declared.get("criteria", ())
            if (metric := dig(self._declared, "criteria", criterion, "metric"))
        }

    def _open(self, name: str) -> None:
        self.name = workspace.file_name(name, "judge")
        self._path = self.folder / "judges" / f"{self.name}.toml"
        self._declared = read_toml(self._path) if self._path.exists() else {}

    @property
    def columns(self) -> list[str]:
        """The columns of a table that are the judge's, and so stay out of the cases."""
        return [*self.metrics.values(), *filter(None, [self.note_column])]

    def criteria_in(self, contents: Contents) -> Mapping[str, str]:
        """For a new set: each criterion that the file has scores for, with its metric."""
        return self.metrics or {plain_name(metric): metric for metric in contents.metrics}

    def match_metrics(self, rubric: Rubric, contents: Contents) -> None:
        """Settle which of a file's scores judge which of the set's criteria."""
        where, found = contents.table.name, contents.metrics
        if contents.tool and not found:
            raise InputError(f"{where}: there are no verdicts in it. Leave out {option('judge')}.")
        for criterion, metric in self.metrics.items():
            name = rubric[criterion].name
            if contents.tool and metric not in found:
                advice = choices(metric, found)
                raise InputError(f"{where}: no score is called {metric!r}, for {name}. {advice}")
        matched = match_names(found, rubric.criteria, {})
        self.metrics = self.metrics or {criterion: metric for metric, criterion in matched.items()}
        if not self.metrics:
            raise InputError(
                f"{where}: say which of {some(found or contents.table.columns, 20)} judges which "
                f"of {some(rubric.criteria, 20)}, with "
                f"{option(scores={'CRITERION': 'METRIC' if found else 'COLUMN'})}."
            )

    def add_scores(self, intake: Intake, *files: tuple[Contents, Mapping[int, Case]]) -> None:
        """Keep this judge's scores and declare it. Each file comes with the set's cases, by row."""
        columns, scores = {metric: metric for metric in self.metrics.values()}, list[Score]()
        for contents, cases in files:
            rows = contents.only(list(cases))
            scores += scores_in(rows, list(cases.values()), columns, self.note_column)
        kept = [score for score in scores if score.metric in columns]
        model, recorded = self._choose_model(kept, rows.table.name)
        kept = [score for score in kept if score.model in (None, recorded)]
        intake.tally.verdicts_left = len(scores) - len(kept)
        kept = _one_each(kept)
        stamp = prompt_hash(self._declare(intake, model, kept))

        stored = {(it.case, it.metric): it for it in stored_scores(intake.golden, self.name)}
        for given in kept:
            score = given.model_copy(update={"prompt_hash": stamp, "model": given.model or model})
            known = stored.get((score.case, score.metric))
            # The same score counts as new once the old one is too old for a certificate.
            if (
                known
                and known.time
                and (now() - known.time).days < intake.settings.bars.max_age_days
                and known.model_copy(update={"time": score.time}) == score
            ):
                intake.tally.scores_known += 1
            else:
                intake.logs[_scores_file(intake.path, self.name)].append(score)
                intake.tally.scores_added += 1
        if failed := sum(score.problem is not None for score in kept):
            intake.tally.warnings.append(f"{failed:,} of {len(kept):,} verdicts are unscored.")

    def _choose_model(self, scores: Sequence[Score], where: str) -> tuple[str, str | None]:
        """The judge's model, and how the file spells it. Several models are never mixed."""
        named = str(self.model or self._declared.get("model", "")).removeprefix(_PREFIX)
        found = list(dict.fromkeys(score.model for score in scores if score.model))
        # A tool may record a model with its provider or its date, or without.
        alike = [each for each in found if named and (named in each or each in named)]
        fitting = [named] if named in found else alike or found
        if len(fitting) > 1:
            raise InputError(
                f"{where}: the verdicts are from several models: {some(found, 20)}. Import each as "
                f"a judge of its own, with {option(judge='NAME', judge_model=found[0])}."
            )
        recorded = fitting[0] if fitting else None
        if not (model := named or recorded):
            raise InputError(
                f"{where} does not record the judge's model. Add {option(judge_model='MODEL')}."
            )
        if recorded and not same_model(model, recorded):
            raise InputError(
                f"{where}: the verdicts are from {recorded}, but {self.name} is declared as "
                f"{model}. Give {option('judge')} another name, or add "
                f"{option(judge_model=recorded)}."
            )
        return model, recorded

    def _declare(self, intake: Intake, model: str, scores: Sequence[Score]) -> str:
        """Bring the judge's file and the copy of its prompt up to date. Returns the prompt."""
        document = tomlkit.parse(read_text(self._path) if self._declared else FILE_HEAD)
        document["model"] = _PREFIX + model
        document.setdefault("prompt_file", f"{self.name}.prompt.txt")
        document.setdefault("criteria", tomlkit.table(is_super_table=True))
        for name, metric in self.metrics.items():
            declared = dig(self._declared, "criteria", name) or {}
            # Before any label, another column means that the first was a mistake, with its cuts.
            is_kept = declared.get("metric") == metric or intake.golden.labelled
            table = (declared if is_kept else {}) | {"metric": metric}
            own = [score for score in scores if score.metric == metric]
            table |= self._reading(intake, intake.rubric[name], self._declared | table, own)
            if table != declared:
                document["criteria"][name] = table
        if document.unwrap() != self._declared:
            intake.texts[self._path] = document.as_string()
        copy = self._path.parent / str(document["prompt_file"])
        if self.prompt:
            intake.texts[copy] = read_merged_text(workspace.locate(self.prompt))
        return intake.texts[copy] if self.prompt else read_merged_text(copy)

    def _reading(
        self, intake: Intake, criterion: Criterion, declared: Keys, scores: Sequence[Score]
    ) -> Keys:
        """The keys that say how a criterion's scores are read, so that later files read alike."""
        cuts = by_criterion(self.cuts, intake.rubric.criteria).get(criterion.name)
        if cuts:
            check_cuts(cuts, criterion.levels, f"cuts for {criterion.name}")
        elif not declared.get("cuts"):
            if renames := self._renames_for(criterion, scores):
                return {"rename": declared.get("rename", {}) | renames}
            if declared.get("rename") or not (cuts := _even_cuts(scores, criterion)):
                return {}
            intake.tally.notes.append(
                f"The scores for {criterion.name} are cut at {some(f'{cut:g}' for cut in cuts)}, "
                f"which splits their range evenly. Give your own with {option('cuts')}, or let "
                f"{step('tune', intake.golden.short_path, self.name)} find the best."
            )
        keys: Keys = {"cuts": list(cuts)} if cuts else {}
        if "lower_is_better" not in declared and any(score.lower_is_better for score in scores):
            keys["lower_is_better"] = True
        return keys

    def _renames_for(self, criterion: Criterion, scores: Sequence[Score]) -> dict[str, str]:
        """The same renames serve the labels, which may be in other words or on other criteria."""
        renames = (self.rename or {}).items()
        fitting = {old: new for old, new in renames if not new or criterion.find_level(new)}
        spelled = {level_key(score.value) for score in scores if score.passed is None}
        return {} if spelled.isdisjoint(map(level_key, fitting)) else fitting


def holds_run(path: PathLike) -> bool:
    """Whether `Run.save` wrote this file."""
    file = workspace.locate(path)
    return file.is_file() and file.with_suffix(".run.json").exists()


def read_outputs(
    source: PathLike, judge: Judge, rubric: Rubric, **options: Any
) -> list[Case] | Run:
    """A file's outputs: as a run if it holds this judge's verdicts, and else as cases to judge.

    The `options` are those of `read_verdicts`.
    """
    if judge.can_be_probed and not holds_run(source):
        options.pop("scores", None)
        return read_cases(source, **options)
    return read_verdicts(source, judge, rubric, **options)


def read_verdicts(
    source: PathLike,
    judge: Judge,
    rubric: Rubric,
    *,
    columns: Mapping[str, str] | None = None,
    scores: Mapping[str, str] | None = None,
    encoding: str | None = None,
    golden: GoldenSet | None = None,
) -> Run:
    """Read verdicts that were given earlier, for instance to gate on them.

    Args:
        source: A file that `Run.save` wrote or, for an outside judge, its tool's export or a table.
        judge: The judge that gave them.
        rubric: The criteria, such as a set's `rubric`.
        columns: For a table, the column that holds each field of a case, as in {"output": "reply"}.
        scores: For a table, the column that holds each criterion's scores. By default, the one
            that held them when the judge was imported.
        encoding: A table's encoding, if it is not UTF-8.
        golden: A set whose remembered columns stand in for those that `columns` leaves out.
    """
    if judge.can_be_probed:
        return Run.load(workspace.locate(source))
    outside = [each for each in judge.members() if each.kind == "outside"]
    # A table's metric is the name that its column had when the judge was imported.
    named = [
        (name, each.settings.for_criterion(name).metric or name)
        for each in outside
        for name in rubric.criteria
    ]
    if len(outside) > 1 and (scores or len(set(named)) < len(named)):
        raise InputError(
            f"{judge.name} weighs several outside judges, so each needs a `metric` of its own in "
            f"its file, and {source} needs scores under those names, without {option('scores')}."
        )
    given = {rubric[name].name: column for name, column in (scores or {}).items()}
    metrics = {metric: given.get(name, metric) for name, metric in named}
    apart, folder = list(metrics.values()), golden.path if golden else None
    rows = CaseRows(source, columns, apart=apart, keep=None, encoding=encoding, folder=folder)
    cases = rows.cases()
    return judge.with_scores(_one_each(scores_in(rows.contents, cases, metrics))).run(rubric, cases)


def stored_scores(golden: GoldenSet, judge_name: str) -> list[Score]:
    """The last imported score for each case and metric."""
    log = read_log(Score, _scores_file(golden.path, judge_name))
    return list({(score.case, score.metric): score for _, score in log}.values())


def _scores_file(folder: Path, judge_name: str) -> Path:
    return folder / "imported" / f"{workspace.file_name(judge_name, 'judge')}.jsonl"


def is_outside_judge(folder: Path, name: str) -> bool:
    """Whether the set in `folder` declares a judge of this name that runs in another tool."""
    files = (file for file in (folder / "judges").glob("*.toml") if file.stem == name)
    return any(str(read_toml(file).get("model")).startswith(_PREFIX) for file in files)


def match_names(
    names: Collection[str], criteria: Collection[str], metrics: Mapping[str, str]
) -> dict[str, str]:
    """The criterion for each of a tool's names: by its own name or metric, or as the only one."""
    if len(names) == len(criteria) == 1:
        return dict(zip(names, criteria, strict=True))
    aliases = [*metrics.items(), *((criterion, criterion) for criterion in criteria)]
    by_key = {level_key(plain_name(alias)): criterion for criterion, alias in aliases}
    return {name: by_key[key] for name in names if (key := level_key(plain_name(name))) in by_key}


def plain_name(name: str) -> str:
    """A name from the data, such as `Acceptable?`, as one that a criterion or a file can have."""
    # Many scripts write vowels as marks, which `\w` does not match.
    kept = "".join(
        c if category(c)[0] in "LMN" or c in "_ .@+-\u200c\u200d" else "\0" for c in name
    )
    return re.sub("\0+", "_", kept).strip("_ .") or name


def _one_each(scores: Iterable[Score]) -> list[Score]:
    """One score for each case and metric. A retry mends a failure, but two answers are none."""
    by_key = defaultdict(list)
    for score in scores:
        by_key[score.case, score.metric, score.model].append(score)
    chosen = []
    for given in by_key.values():
        answers = [score for score in given if not score.problem] or given
        if len({(score.value, score.passed) for score in answers}) > 1:
            unscored = {"value": None, "passed": None, "problem": "the file has differing scores"}
            answers = [answers[-1].model_copy(update=unscored)]
        chosen.append(answers[-1])
    return chosen


def _even_cuts(scores: Sequence[Score], criterion: Criterion) -> list[float]:
    """Cuts at even steps, if most of the scores are numbers that give no level by themselves."""
    scored, levels = [score for score in scores if not score.problem], len(criterion.levels)
    numbers = [score.value for score in scored if isinstance(score.value, float)]
    unread = sum(
        isinstance(score.value, float)
        and criterion.find_level(score.value) is None
        and (score.passed is None or levels > 2)
        for score in scored
    )
    if not criterion.ordered or unread <= len(scored) / 2 or len(set(numbers)) < 2:
        return []
    low, width = min(numbers), (max(numbers) - min(numbers)) / levels
    digits = 1 - floor(log10(width))
    return [round(low + width * level, digits) for level in range(1, levels)]


def scores_in(
    contents: Contents, cases: Sequence[Case], columns: Mapping[str, str], notes: str | None = None
) -> list[Score]:
    """An export's scores, or those in a table's `columns` by metric, given the case of each row."""
    table, time = contents.table, now()
    if contents.tool:
        found = [(row, score) for row, item in enumerate(contents.items) for score in item.scores]
    else:
        reasons = optional_column(table, notes)
        found = [
            (row, ToolScore(metric, value, explanation=reasons[row]))
            for metric, column in columns.items()
            for row, value in enumerate(table.column(column))
        ]
    inverted = _lower_is_better(score for _, score in found)
    scores = []
    for row, score in found:
        fields = {"case": cases[row].id, "case_hash": cases[row].digest, "time": time}
        direction = {"lower_is_better": True} if score.metric in inverted else {"threshold": None}
        scores.append(validate(Score, _fields(score) | fields | direction, table.place(row)))
    return scores


def _lower_is_better(found: Iterable[ToolScore]) -> set[str]:
    """The metrics whose own verdicts pass low values. No tool records the direction itself."""
    good, bad = defaultdict[str, list[float]](list), defaultdict[str, list[float]](list)
    # Positive where a verdict is what "higher is better" would give at its threshold.
    margins = defaultdict[str, list[float]](list)
    for score in found:
        if score.problem or score.passed is None or not isinstance(score.value, int | float):
            continue
        (good if score.passed else bad)[score.metric].append(score.value)
        if isinstance(score.threshold, int | float) and (above := score.value - score.threshold):
            margins[score.metric].append(above if score.passed else -above)
    by_threshold = {metric for metric, each in margins.items() if max(each) < 0}
    both = (good.keys() & bad.keys()) - margins.keys()
    return by_threshold | {metric for metric in both if max(good[metric]) < min(bad[metric])}


def _fields(score: ToolScore) -> dict[str, Any]:
    value, problem = score.value, as_text(score.problem) or None
    if isinstance(value, str) and _NUMBER.fullmatch(spelled := normalize("NFKC", value).strip()):
        value = float(spelled.replace(",", "."))
    if isinstance(value, float) and not isfinite(value):
        problem = problem or "the score is not a number"
    elif is_missing(value) and score.passed is None:
        problem = problem or "no score was recorded"
    fields = score._asdict() | {"explanation": as_text(score.explanation), "problem": problem}
    if problem:
        # Tools record a failed call as a score of 0.
        return fields | {"value": None, "passed": None}
    return fields | {"value": value if isinstance(value, int | float) else as_text(value)}
