"""Keeping the scores of a judge that runs in another tool, and the file that declares it."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import tomlkit

from judgekit import workspace
from judgekit.cuts import check_cuts
from judgekit.display import some
from judgekit.errors import InputError, choices
from judgekit.files import PathLike, now, read_text, read_toml
from judgekit.golden.templates import OUTSIDE_JUDGE
from judgekit.importing.drafts import Draft
from judgekit.importing.exports.shape import dig
from judgekit.importing.label_rows import match_names
from judgekit.importing.scores import scores_file, stored_scores
from judgekit.judging.kinds.outside import PROVIDER, Score, prompt_hash, same_model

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
        self.name, self._model = workspace.file_name(name, "judge"), model
        self._path = folder / "judges" / f"{self.name}.toml"
        self._declared = read_toml(self._path) if self._path.exists() else {}
        if self._declared and not str(self._declared.get("model")).startswith(_PREFIX):
            raise InputError(f"{self._path} is a judge that judgekit runs. Choose another --judge.")
        prompt_name = str(self._declared.get("prompt_file", f"{self.name}.prompt.txt"))
        self._prompt_copy = self._path.parent / prompt_name
        if prompt is None and not self._declared:
            raise InputError(
                f"--judge {name}: add --judge-prompt FILE, with the prompt or the criteria that "
                "the judge is given. A certificate holds for that prompt only."
            )
        self._prompt = read_text(workspace.locate(prompt) if prompt else self._prompt_copy)
        self._prompt_is_given = prompt is not None
        # The tool's name for each criterion's score: in a table, its column.
        self.metrics = dict(metrics) or {
            criterion: metric
            for criterion in self._declared.get("criteria", ())
            if (metric := dig(self._declared, "criteria", criterion, "metric"))
        }

    def add_scores(
        self, draft: Draft, scores: Sequence[Score], cuts: Mapping[str, Sequence[float]], where: str
    ) -> None:
        metrics = self._metrics(draft, dict.fromkeys(score.metric for score in scores), where)
        kept = [score for score in scores if score.metric in metrics.values()]
        draft.tally.verdicts_left = len(scores) - len(kept)
        model = self._choose_model(draft, kept, where)
        self._declare(draft, model, metrics, cuts)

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

    def _metrics(self, draft: Draft, found: Collection[str], where: str) -> dict[str, str]:
        if not found:
            raise InputError(f"{where}: there are no verdicts in it. Leave out --judge.")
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
                f"{some(draft.rubric.criteria, 20)}, with --score CRITERION=METRIC."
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
            raise InputError(f"{where} does not record the judge's model. Add --judge-model MODEL.")
        name = str(model).removeprefix(_PREFIX)
        if others := [other for other in recorded if not same_model(name, other)]:
            draft.tally.warnings.append(
                f"{self.name} is declared as {name}, but some verdicts are from {some(others)}. "
                "Import each model as a judge of its own."
            )
        return name

    def _declare(
        self,
        draft: Draft,
        model: str,
        metrics: Mapping[str, str],
        cuts: Mapping[str, Sequence[float]],
    ) -> None:
        before = read_text(self._path) if self._declared else OUTSIDE_JUDGE
        document = tomlkit.parse(before)
        document["model"] = _PREFIX + model
        document.setdefault("prompt_file", self._prompt_copy.name)
        document.setdefault("criteria", tomlkit.table(is_super_table=True))
        for criterion, metric in metrics.items():
            table = document.unwrap()["criteria"].get(criterion, {})
            wanted = table | {"metric": metric}
            if points := cuts.get(criterion):
                check_cuts(points, draft.rubric[criterion].levels, f"cuts for {criterion}")
                wanted["cuts"] = list(points)
            if wanted != table:
                document["criteria"][criterion] = wanted
        if document.unwrap() != self._declared:
            draft.texts[self._path] = document.as_string()
        if self._prompt_is_given:
            draft.texts[self._prompt_copy] = self._prompt
