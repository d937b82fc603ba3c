"""A judge resolved for a rubric: its kind, its task and fingerprint per criterion, and its card."""

from judgekit.errors import InputError, choices
from judgekit.files import digest, read_merged_text
from judgekit.judging import model_names
from judgekit.judging.definition import Definition
from judgekit.judging.kinds import KINDS, kind_of
from judgekit.judging.kinds.base import Kind
from judgekit.judging.prompts import slots
from judgekit.judging.runs import JudgeCard, TaskCard
from judgekit.judging.settings import TaskSettings
from judgekit.judging.tasks import Task
from judgekit.rubric import Criterion, Rubric

# The settings that can change a verdict, beside the prompt and the criterion.
_DECISIVE = ("model", "base_url", "api_version", "temperature", "max_tokens")


class Resolved:
    def __init__(self, judge: Definition, rubric: Rubric) -> None:
        self.judge, self.rubric, self.kind = judge, rubric, kind_of_judge(judge)
        members = self.kind.members(judge).items()
        self.members = {part: Resolved(member, rubric) for part, member in members}
        self._code = self.kind.code(judge)
        self.tasks: dict[str, Task] = {}
        for name, criterion in rubric.criteria.items():
            try:
                self.tasks[name] = self._task(criterion)
            except InputError as error:
                raise type(error)(f"{judge.path or judge.name}, for {name}: {error}") from None

    def card(self) -> JudgeCard:
        check_criteria(self.judge, self.rubric)
        settings, second = self.judge.settings, self.judge.second()
        members = {part: member.card().criteria for part, member in self.members.items()}
        criteria = {
            name: TaskCard(
                fingerprint=task.fingerprint,
                parts=task.parts,
                prompt=task.prompt,
                prompt_version=task.prompt_version,
                thresholds=task.thresholds,
                tuned_on=sum(
                    (each[name].tuned_on for part, each in members.items() if part in task.parts),
                    task.settings.tuned_on,
                ),
                out_of_fold=task.settings.out_of_fold,
                fitted_on=task.settings.fit.fitted_on if task.settings.fit else (),
                former_fingerprints=tuple({task.released_fingerprint} - {task.fingerprint}),
                made_of=self._made_of(task),
            )
            for name, task in self.tasks.items()
        }
        return JudgeCard(
            name=self.judge.name,
            model=settings.model,
            family=model_names.family(settings.family or settings.model),
            escalates_to=second.settings.model if second else None,
            jury=_jury(self.judge),
            criteria=criteria,
        )

    def _made_of(self, task: Task) -> tuple[str, ...]:
        versions = task.parts, task.parts | task.released_parts
        found = {each for parts in versions for each in self.kind.made_of(parts, task.settings)}
        return tuple(sorted(found))

    def _task(self, criterion: Criterion) -> Task:
        judge, kind, mode = self.judge.settings, self.kind, self.rubric.mode
        settings = judge.for_criterion(criterion.name)
        _refuse_keys_of_other_kinds(kind.first, settings)
        template = self._template(settings)
        render = kind.prompt(template, criterion, mode, settings)
        prompt, thresholds = render(slots(mode)), kind.thresholds(criterion, settings)
        unsure = tuple(criterion.level(level, "unsure_levels") for level in settings.unsure_levels)
        members = {
            part: each.tasks[criterion.name]
            for part, each in self.members.items()
            if kind.uses(part, settings)
        }
        # Only what is set goes in, so that a setting added by a later release voids no certificate.
        parts = {key: getattr(judge, key) for key in _DECISIVE} | {
            "mode": mode,
            "criterion": criterion.digest,
            "prompt": digest(prompt),
            "evidence": settings.evidence,
            "thresholds": list(thresholds) or None,
            "structured": None if judge.structured else False,
            # Inner tables keep their order: in a schema, it is the order in which the model writes.
            "extra": digest(sorted(judge.extra.items())) if judge.extra else None,
            "metric": settings.metric,
            **kind.parts(criterion, settings),
            "unsure_levels": sorted(unsure) or None,
            "code": self._code and self._code.current,
            **{part: task.fingerprint for part, task in members.items()},
        }
        released = {part: task.released_fingerprint for part, task in members.items()}
        is_custom = template or not prompt
        return Task(
            criterion=criterion,
            mode=mode,
            settings=settings.model_copy(update={"unsure_levels": unsure}),
            render=render,
            prompt=prompt,
            prompt_version="custom" if is_custom else f"default-{judge.prompt_version}",
            thresholds=thresholds,
            parts={key: str(value) for key, value in parts.items() if value is not None},
            released_parts=released | ({"code": self._code.released} if self._code else {}),
        )

    def _template(self, settings: TaskSettings) -> str | None:
        if not settings.prompt_file:
            return settings.prompt
        template = read_merged_text(self.judge.folder / settings.prompt_file)
        if not template.strip():
            raise InputError(f"prompt_file: {settings.prompt_file} is empty.")
        return template.replace("\r\n", "\n").strip()


def kind_of_judge(judge: Definition) -> Kind:
    second = judge.second()
    return kind_of(judge.settings.model, second.settings.model if second else None, _jury(judge))


def _jury(judge: Definition) -> dict[str, str] | None:
    if not judge.settings.fits:
        return None
    return {name: juror.settings.model for name, juror in judge.jury().items()}


def check_criteria(judge: Definition, rubric: Rubric) -> None:
    """Refuse a [criteria] table that names no criterion, as it would be passed over."""
    for name in sorted(judge.settings.criteria.keys() - rubric.all_names):
        advice = choices(name, rubric.criteria)
        raise InputError(f"{judge.path or judge.name}: criteria.{name} is not in the set. {advice}")


def _refuse_keys_of_other_kinds(kind: Kind, settings: TaskSettings) -> None:
    for other in KINDS:
        for key in other.own_keys:
            if getattr(settings, key) and key not in kind.own_keys:
                starts = " or ".join(f"{provider}/" for provider in other.providers)
                raise InputError(f"{key}: only for a judge whose model starts with {starts}.")
