"""A judge's settings resolved for one criterion, and the questions that follow from them."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from judgekit.errors import InputError
from judgekit.files import digest, read_text
from judgekit.judging import prompts
from judgekit.judging.settings import JudgeSettings, TaskSettings
from judgekit.modes import Mode
from judgekit.rubric import Criterion

# The settings that can change a verdict, beside the prompt and the criterion.
_DECISIVE = ("model", "base_url", "api_version", "temperature", "max_tokens")
_SLOTS = {name: f"{{{{{name}}}}}" for name in ("input", "context", "reference", "output")}


@dataclass(frozen=True, eq=False)
class Task:
    """One judge on one criterion."""

    criterion: Criterion
    mode: Mode
    settings: TaskSettings
    render: prompts.Render
    prompt: str
    prompt_version: str
    thresholds: tuple[float, ...]
    parts: dict[str, str]
    # The parts that an earlier release hashed in another way.
    released_parts: dict[str, str] = field(default_factory=dict)

    @cached_property
    def fingerprint(self) -> str:
        return digest(sorted(self.parts.items()))

    @cached_property
    def released_fingerprint(self) -> str:
        return digest(sorted((self.parts | self.released_parts).items()))

    @cached_property
    def prompt_hash(self) -> str:
        return digest(self.prompt)

    def shows(self, text: str) -> bool:
        """Whether the prompt has a place for this text of a case."""
        return f"{{{{{text}}}}}" in self.prompt


@dataclass(slots=True)
class Question:
    """One call's worth of work. It holds only the texts that a judge may see."""

    task: Task
    texts: dict[str, str]
    repeat: int

    @property
    def prompt(self) -> str:
        return self.task.render(self.texts)


def resolve(
    judge: JudgeSettings, criterion: Criterion, mode: Mode, folder: Path, **identity: str
) -> Task:
    """`identity` is whatever else decides verdicts: a function's code, a cascade's second judge."""
    settings = judge.for_criterion(criterion.name)
    template = settings.prompt
    if settings.prompt_file:
        template = read_text(folder / settings.prompt_file).replace("\r\n", "\n").strip()
        if not template:
            raise InputError(f"prompt_file: {settings.prompt_file} is empty.")
    render = _renderer(judge.provider, template, criterion, mode, settings)
    prompt = render(_SLOTS | ({"output_b": "{{output_b}}"} if mode.compares else {}))
    thresholds = _thresholds(judge, settings, criterion)

    unsure_levels = [criterion.level(level, "unsure_levels") for level in settings.unsure_levels]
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
        "cuts": list(settings.cuts) or None,
        "unsure_margin": settings.unsure_margin if judge.escalate_to and thresholds else None,
        "unsure_levels": sorted(unsure_levels) or None,
        **identity,
    }
    return Task(
        criterion=criterion,
        mode=mode,
        settings=settings.model_copy(update={"unsure_levels": tuple(unsure_levels)}),
        render=render,
        prompt=prompt,
        prompt_version="custom" if template or not prompt else f"default-{judge.prompt_version}",
        thresholds=thresholds,
        parts={key: str(value) for key, value in parts.items() if value is not None},
    )


def _renderer(
    provider: str, template: str | None, criterion: Criterion, mode: Mode, settings: TaskSettings
) -> prompts.Render:
    if provider in ("outside", "python"):
        return lambda _: template or ""
    if template:
        return prompts.template_prompt(template, criterion, mode, settings)
    if provider != "local":
        return prompts.chat_prompt(criterion, mode, settings)
    if settings.examples:
        raise InputError("the embedded judge's default prompt has no room for examples.")
    return prompts.yes_no_prompt(criterion, mode, settings)


def _thresholds(
    judge: JudgeSettings, settings: TaskSettings, criterion: Criterion
) -> tuple[float, ...]:
    levels = len(criterion.levels)
    for name, values, provider in (
        ("thresholds", settings.thresholds, "local"),
        ("cuts", settings.cuts, "outside"),
    ):
        if values and judge.provider != provider:
            raise InputError(f"{name} are only for a judge whose model starts with {provider}/.")
        if values and len(values) != levels - 1:
            raise InputError(f"{levels} levels need {levels - 1} {name}, not {len(values)}.")
    if judge.provider != "local":
        return ()
    if settings.evidence == "claims":
        raise InputError('the embedded judge cannot list claims. Use evidence = "quote" or "none".')
    return settings.thresholds or tuple(round(step / levels, 4) for step in range(1, levels))
