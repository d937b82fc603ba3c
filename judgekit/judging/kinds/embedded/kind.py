"""The embedded judge: a small model's probability of yes, cut into levels by thresholds."""

from collections.abc import Iterable

from judgekit.cuts import check_cuts
from judgekit.errors import InputError
from judgekit.judging.backend import Backend
from judgekit.judging.definition import Definition
from judgekit.judging.kinds.base import Kind
from judgekit.judging.kinds.embedded.backend import EmbeddedBackend
from judgekit.judging.prompts import Render, template_prompt
from judgekit.judging.settings import JudgeSettings, TaskSettings
from judgekit.judging.tasks import Task
from judgekit.modes import Mode
from judgekit.rubric import Criterion

_STARTER = """\
# This model runs on your machine and answers only yes or no. Thresholds, one fewer than the
# levels, cut its probability of yes into levels; `judgekit tune` fits the cuts. A question of
# your own often beats the default one. This one suits groundedness:
#
# [criteria.groundedness]
# prompt = '''
# Premise: {{context}}
#
# Hypothesis: {{output}}
#
# Does the premise entail the hypothesis?
#
# OPTIONS:
# - yes
# - no'''
"""


class Embedded(Kind):
    name = "embedded"
    providers = ("local",)
    own_keys = ("thresholds",)
    is_free = gives_probability = True

    def starter(self, settings: JudgeSettings) -> str:
        return _STARTER

    def prompt(
        self, template: str | None, criterion: Criterion, mode: Mode, settings: TaskSettings
    ) -> Render:
        if settings.evidence == "claims":
            raise InputError(
                'the embedded judge cannot list claims. Use evidence = "quote" or "none".'
            )
        if template:
            return template_prompt(template, criterion, mode, settings)
        if settings.examples:
            raise InputError("the embedded judge's default prompt has no room for examples.")
        return _yes_no_prompt(criterion, mode, settings)

    def thresholds(self, criterion: Criterion, settings: TaskSettings) -> tuple[float, ...]:
        if not all(0 < threshold < 1 for threshold in settings.thresholds):
            raise InputError("thresholds cut a probability, so each lies between 0 and 1.")
        check_cuts(settings.thresholds, criterion.levels, "thresholds")
        levels = len(criterion.levels)
        return settings.thresholds or tuple(round(step / levels, 4) for step in range(1, levels))

    def backend(self, judge: Definition, tasks: Iterable[Task]) -> Backend:
        return EmbeddedBackend(judge.settings, judge.folder)


def _yes_no_prompt(criterion: Criterion, mode: Mode, settings: TaskSettings) -> Render:
    """The wording is version 1 and frozen: changing it would void certificates."""
    titles = {"input": "Request", "context": "Facts", "reference": "Expected answer"}
    if mode.compares:
        titles |= {"output": "Text A", "output_b": "Text B"}
        question = f"{criterion.definition} Is text B better than text A?"
    else:
        titles |= {"output": "Text"}
        question = f"Is this true of the text? {criterion.definition}"
    tail = " ".join(filter(None, (question, settings.guidance))) + "\nOPTIONS:\n- yes\n- no"
    return lambda texts: (
        "".join(f"{title}: {texts[name]}\n\n" for name, title in titles.items() if name in texts)
        + tail
    )
