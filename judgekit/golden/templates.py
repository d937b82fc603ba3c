"""The commented files that a new set, and a judge that runs elsewhere, start from."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

import tomlkit

from judgekit.files import FORMAT
from judgekit.golden.settings import Bars
from judgekit.modes import Mode
from judgekit.rubric import PLACEHOLDER

_SET = """\
# A golden set: this rubric, the cases in cases.jsonl and people's labels in labels/.
#
# Plan for 50 to 100 labelled cases, of which people fail 10 or more, and have a second
# rater label 20 of them. With fewer, a judge can show trends but cannot gate a release.

format = {format}
owner = {owner}  # Who answers for the rubric and the labels.
version = 1  # Raise it when the rubric or the cases change.
reviewed = {today}  # When someone last checked that the set still looks like real use.
mode = "{mode}"  # "pointwise", "pairwise" (output against output_b) or "reference".
holdout = 0  # The share of cases to keep out of tuning, such as 0.3.

# One quality per criterion. Raters and the judge read exactly these words, so editing
# them makes that criterion's labels stale. After a typo, `judgekit keep-labels` keeps them.
{criteria_help}
{criteria}
# What a judge must meet, per criterion, to gate releases. The comments show defaults.
[bars]
{bars}
"""
_LEVELS_HELP = """\
# List 2 to 5 levels from worst to best. `pass` is the lowest level that passes, and an
# optional `excludes` says what to disregard."""
_PAIRS_HELP = "# The levels of a pair are always a, tie and b."

_BAR_HELP = {
    "grade_on": 'Grade pass against fail. With "levels", only the exact level agrees.',
    "min_agreement": "Share of cases on which the judge and people agree.",
    "min_kappa": "Agreement beyond chance.",
    "min_kappa_low": "Kappa's whole interval must be above it.",
    "min_cases": "Labelled cases; 20 at the least.",
    "min_failures": "Cases that people failed.",
    "max_false_pass": "Share of those that the judge may pass.",
    "min_raters": "On 20 cases or more; 1 is a waiver that the certificate records.",
    "min_scored": "Share of cases on which the judge gave a readable verdict.",
    "min_quotes_found": "Share of the judge's quotes that occur in the text.",
    "max_age_days": "How long a certificate lasts.",
}

_EXAMPLES: dict[str, dict[str, Any]] = {
    "pointwise": {
        "helpfulness": {
            "definition": "The output gives the person what they asked for.",
            "excludes": "Length, tone and formatting.",
            "pass": "helpful",
            "levels": {
                "unhelpful": "It misses the request, or is wrong on the main point.",
                "partly_helpful": "It meets the main request, but a part is missing or wrong.",
                "helpful": "It meets the whole request, with nothing wrong.",
            },
        }
    },
    "reference": {
        "correctness": {
            "definition": "The output gives the same answer as the reference.",
            "excludes": "Wording, and extra detail that does not contradict the reference.",
            "pass": "correct",
            "levels": {
                "incorrect": "It contradicts the reference, or leaves out its answer.",
                "correct": "It holds the reference's answer and does not contradict it.",
            },
        }
    },
    "pairwise": {
        "helpfulness": {"definition": "Which output better gives the person what they asked for?"}
    },
}


def set_text(mode: Mode, owner: str, levels: Mapping[str, Sequence[str]]) -> str:
    """A golden.toml with the given criteria left to be defined, or else with an example."""
    criteria = {name: _unwritten(names, mode) for name, names in levels.items()}
    bars = (
        f"# {bar} = {tomlkit.item(getattr(Bars(), bar)).as_string()}  # {meaning}"
        for bar, meaning in _BAR_HELP.items()
    )
    return _SET.format(
        format=FORMAT,
        owner=tomlkit.item(owner).as_string(),
        today=date.today(),
        mode=mode,
        criteria_help=_PAIRS_HELP if mode.compares else _LEVELS_HELP,
        criteria=tomlkit.dumps({"criteria": criteria or _EXAMPLES[mode]}),
        bars="\n".join(bars),
    )


def _unwritten(levels: Sequence[str], mode: Mode) -> dict[str, Any]:
    definition = {"definition": f"{PLACEHOLDER}: say in a sentence what is being judged."}
    if mode.compares:
        return definition
    meanings = dict.fromkeys(levels, f"{PLACEHOLDER}: say what earns this level.")
    return {**definition, "pass": levels[-1], "levels": meanings}
