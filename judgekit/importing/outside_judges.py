"""Keeping the scores of a judge that runs in another tool, and the file that declares it."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import tomlkit

from judgekit import workspace
from judgekit.advice import option
from judgekit.cuts import check_cuts
from judgekit.display import some
from judgekit.errors import InputError, choices
from judgekit.files import PathLike, now, read_merged_text, read_text, read_toml
from judgekit.importing.drafts import Draft
from judgekit.importing.exports.shape import dig
from judgekit.importing.label_rows import match_names
from judgekit.importing.scores import scores_file, stored_scores
from judgekit.judging.kinds.outside import FILE_HEAD, PROVIDER, Score, prompt_hash, same_model
from judgekit.rubric import Criterion, level_key

Keys = dict[str, Any]

_PREFIX = f"{PROVIDER}/"


class OutsideJudge:
    """What the arguments say about a judge, over what its file says."""

    def __init__(
        self,
        folder: Path,
        name: str,
        prompt: PathLike | None,
        model: str | None,
        metrics: Mapping[str, str],
    ) -> None:
        self._model = model
        self._open(folder, name)
        # A tuned copy reads the original's scores, so that is where they must go.
        if original := self._declared.get("scores_of"):
            self._open(folder, str(original))
        if self._declared and not str(self._declared.get("model")).startswith(_PREFIX):
            raise InputError(
                f"{self._path} is a judge that judgekit runs. Give {option('judge')} another name."
            )
        prompt_name = str(self._declared.get("prompt_file", f"{self.name}.prompt.txt"))
        self._prompt_copy = self._path.parent / prompt_name
        if prompt is None and not self._declared:
            raise InputError(
                f"{name}: add {option(judge_prompt='FILE')}, with the prompt or the criteria that "
                "the judge is given. A certificate holds for that prompt only."
            )
        self._prompt = read_merged_text(workspace.locate(prompt) if prompt else self._prompt_copy)
        self._prompt_is_given = prompt is not None
        # The tool's name for each criterion's score: in a table, its column.
        self.metrics = dict(metrics) or {
            criterion: metric
            for criterion in self._declared.get("criteria", ())
            if (metric := dig(self._declared, "criteria", criterion, "metric"))
        }

    def add_scores(
        self,
        draft: Draft,
        scores: Sequence[Score],
        cuts: Mapping[str, Sequence[float]],
        where: str,
        rename: Mapping[str, str] | None,
    ) -> None:
        metrics = self._metrics(draft, dict.fromkeys(score.metric for score in scores), where)
        kept = [score for score in scores if score.metric in metrics.values()]
        draft.tally.verdicts_left = len(scores) - len(kept)
        model = self._choose_model(draft, kept, where)
        tables = {}
        for name, metric in metrics.items():
            table = (dig(self._declared, "criteria", name) or {}) | {"metric": metric}
            if points := cuts.get(name):
                check_cuts(points, draft.rubric[name].levels, f"cuts for {name}")
                table["cuts"] = list(points)
            own = [score for score in kept if score.metric == metric]
            tables[name] = _with_reading(
                table, self._declared, own, draft.rubric[name], rename or {}
            )
        self._declare(draft, model, tables)

        stamp, max_age = prompt_hash(self._prompt), draft.settings.bars.max_age_days
        stored = {
            (score.case, score.metric): score for score in stored_scores(draft.golden, self.name)
        }
        for key, score in {(score.case, score.metric): score for score in kept}.items():
            score = score.model_copy(update={"prompt_hash": stamp, "model": score.model or model})
            known = stored.get(key)
            # The same score counts as new once the old one is too old for a certificate.
            current = known and known.time and (now() - known.time).days < max_age
            if known and current and known.model_copy(update={"time": score.time}) == score:
                draft.tally.scores_known += 1
            else:
                draft.logs[scores_file(draft.path, self.name)].append(score)
                draft.tally.scores_added += 1
        if failed := sum(score.problem is not None for score in kept):
            draft.tally.warnings.append(f"{failed:,} of {len(kept):,} verdicts are unscored.")

    def _open(self, folder: Path, name: str) -> None:
        self.name = workspace.file_name(name, "judge")
        self._path = folder / "judges" / f"{self.name}.toml"
        self._declared = read_toml(self._path) if self._path.exists() else {}

    def _metrics(self, draft: Draft, found: Collection[str], where: str) -> dict[str, str]:
        if not found:
            raise InputError(f"{where}: there are no verdicts in it. Leave out {option('judge')}.")
        for criterion, metric in self.metrics.items():
            if metric not in found:
                raise InputError(
                    f"{where}: no score is called {metric!r}, for {draft.rubric[criterion].name}. "
                    f"{choices(metric, found)}"
                )
        matched = match_names(found, draft.rubric.criteria, {})
        if not (self.metrics or matched):
            raise InputError(
                f"{where}: say which of {some(found, 20)} judges which of "
                f"{some(draft.rubric.criteria, 20)}, with {option(scores={'CRITERION': 'METRIC'})}."
            )
        return self.metrics or {criterion: metric for metric, criterion in matched.items()}

    def _choose_model(self, draft: Draft, scores: Sequence[Score], where: str) -> str:
        recorded = Counter(score.model for score in scores if score.model)
        model = (
            self._model
            or self._declared.get("model")
            or max(recorded, key=recorded.__getitem__, default=None)
        )
        if not model:
            raise InputError(
                f"{where} does not record the judge's model. Add {option(judge_model='MODEL')}."
            )
        name = str(model).removeprefix(_PREFIX)
        if others := [other for other in recorded if not same_model(name, other)]:
            draft.tally.warnings.append(
                f"{self.name} is declared as {name}, but some verdicts are from {some(others)}. "
                "Import each model as a judge of its own."
            )
        return name

    def _declare(self, draft: Draft, model: str, tables: Mapping[str, Keys]) -> None:
        before = read_text(self._path) if self._declared else FILE_HEAD
        document = tomlkit.parse(before)
        document["model"] = _PREFIX + model
        document.setdefault("prompt_file", self._prompt_copy.name)
        document.setdefault("criteria", tomlkit.table(is_super_table=True))
        for criterion, table in tables.items():
            if table != dig(self._declared, "criteria", criterion):
                document["criteria"][criterion] = table
        if document.unwrap() != self._declared:
            draft.texts[self._path] = document.as_string()
        if self._prompt_is_given:
            draft.texts[self._prompt_copy] = self._prompt


def _with_reading(
    table: Keys, top: Keys, scores: Sequence[Score], criterion: Criterion, rename: Mapping[str, str]
) -> Keys:
    """A criterion's table, with how its scores are read, so that later exports are read alike."""
    if (top | table).get("cuts"):
        is_new = "lower_is_better" not in top | table and any(s.lower_is_better for s in scores)
        return table | {"lower_is_better": True} if is_new else table
    # The same renames serve the labels, which may be in other words or on other criteria.
    fitting = {old: new for old, new in rename.items() if not new or criterion.find_level(new)}
    spelled = {level_key(score.value) for score in scores if score.passed is None}
    if spelled.isdisjoint(map(level_key, fitting)):
        return table
    return table | {"rename": (top | table).get("rename", {}) | fitting}
