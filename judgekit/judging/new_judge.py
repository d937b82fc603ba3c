"""A commented judge file to start from."""

import json

from judgekit import workspace
from judgekit.errors import InputError
from judgekit.files import PathLike, validate, write_text
from judgekit.judging.judge import Judge
from judgekit.judging.model_names import suits_zero_temperature
from judgekit.judging.settings import JudgeSettings

EMBEDDED = "local/google/flan-t5-base"

_CHAT = """\
# Keys come only from the environment, such as OPENAI_API_KEY.
{base_url}
{temperature}
# concurrency = 8
# max_tokens = 1000
# headers = {{ X-Gateway-Key = "${{GATEWAY_KEY}}" }}

# What the judge must show: "quote" from the output, each of its "claims" with support, or "none".
evidence = "quote"

# Added to the default prompt. Start without, read the disagreements, then say what it missed.
# guidance = "A thank-you is not a claim."

# US dollars per million tokens, to see what runs cost.
# [prices]
# input = 2.0
# output = 8.0

# Settings for one criterion.
# [criteria.groundedness]
# guidance = "Check every date and amount."
"""

_LOCAL = """\
# This model runs on your machine and answers only yes or no. Thresholds, one fewer than the
# levels, cut its probability of yes into levels; `judgekit tune` fits them. A short question of
# your own often beats the default one. This one suits groundedness:
#
# [criteria.groundedness]
# prompt = '''
# Premise: {{{{context}}}}
#
# Hypothesis: {{{{output}}}}
#
# Does the premise entail the hypothesis?
#
# OPTIONS:
# - yes
# - no'''
"""


def new_judge(
    set_path: PathLike,
    name: str,
    *,
    model: str = EMBEDDED,
    base_url: str | None = None,
) -> Judge:
    """Write judges/<name>.toml in a set's folder."""
    path = workspace.locate(set_path) / "judges" / f"{workspace.file_name(name, 'judge')}.toml"
    if path.exists():
        raise InputError(f"{path} exists already. Edit it, or choose another name.")
    settings = validate(JudgeSettings, {"model": model, "base_url": base_url}, name)
    temperature = "temperature = 0"
    if not suits_zero_temperature(settings.model):
        temperature = "# No temperature: this model refuses one, or does better without."
    body = {"local": _LOCAL, "python": "", "outside": 'prompt_file = "prompt.txt"\n'}
    text = body.get(settings.provider, _CHAT).format(
        base_url=f"base_url = {_quoted(base_url)}" if base_url else '# base_url = "http://..."',
        temperature=temperature,
    )
    head = "format = 1\n\n# provider/model. Name a dated version: an alias can change under you.\n"
    write_text(path, f"{head}model = {_quoted(settings.model)}\n\n{text}")
    return Judge.open(path)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
