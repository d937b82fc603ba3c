"""One line for a test suite."""

import warnings
from typing import Any

from judgekit.cases import case_with_parts
from judgekit.errors import JudgekitWarning
from judgekit.files import PathLike
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.judge import Judge
from judgekit.judging.verdicts import Verdict
from judgekit.pipeline.coverage import certified_run, empty_passes


def assert_passes(
    golden: GoldenSet | PathLike,
    judge: Judge | PathLike,
    criterion: str,
    output: str | None = None,
    *,
    input: str | None = None,  # noqa: A002
    context: str | None = None,
    reference: str | None = None,
    messages: Any = None,
    passages: Any = None,
    allow_model_labels: bool = False,
) -> Verdict:
    """Fail unless a certified judge passes the output. An unscored output fails too.

    Args:
        golden: The set that the judge is certified on, or its folder.
        judge: The judge, or its name in that set.
        criterion: What the output is judged on.
        output: The text to judge.
        input: The question or prompt that it answers.
        context: The sources that it should rest on.
        reference: A right answer to compare it with.
        messages: A conversation, in place of `input`. It may end with the reply, or leave that
            to `output`.
        passages: A list of retrieved passages, in place of `context`.
        allow_model_labels: Accept a certificate that rests on a model's labels.
    """
    __tracebackhide__ = True  # pytest then points at the caller's line.
    golden = golden if isinstance(golden, GoldenSet) else GoldenSet.open(golden)
    judge = judge if isinstance(judge, Judge) else Judge.open(judge, within=golden.path)
    texts = {"input": input, "context": context, "reference": reference, "output": output}
    parts = {"messages": messages, "passages": passages}
    case = case_with_parts({"id": "output", **texts, **parts}, "assert_passes")
    rubric = golden.rubric.only(criterion)
    run, _, notes = certified_run(golden, judge, rubric, [case], allow_model_labels, progress=False)
    for note in notes + empty_passes(run, rubric):
        warnings.warn(note, JudgekitWarning, stacklevel=2)
    [verdict], passing = run.verdicts, rubric[criterion].passing
    if verdict.score in passing:
        return verdict
    if verdict.score is None:
        raise AssertionError(f"{criterion} is unscored: {verdict.problem}")
    place = f" (turn {verdict.quote_turn})" if verdict.quote_turn else ""
    if verdict.quote and verdict.quote_found is False:
        place = " (not in the output)"
    unsupported = [claim.claim for claim in verdict.claims or () if not claim.found]
    lines = [
        f"{criterion} is {verdict.score}; a pass is {' or '.join(passing)}",
        *(f"unsupported: {claim}" for claim in unsupported),
        f"quote: {verdict.quote or 'none given'}{place}",
        f"explanation: {verdict.explanation or 'none given'}",
    ]
    raise AssertionError("\n  ".join(lines))
