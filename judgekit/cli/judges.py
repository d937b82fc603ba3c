"""Commands that make and run judges."""

from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

import judgekit as jk
from judgekit.advice import step
from judgekit.cli import console as c
from judgekit.display import Text
from judgekit.judging.model_names import EMBEDDED_MODEL, EXAMPLE_MODEL


def new_judge(
    golden: c.SetArgument,
    name: Annotated[str, typer.Argument(help="The judge's name.")],
    model: Annotated[
        str, typer.Option(help=f"provider/model, such as {EXAMPLE_MODEL} or python/FILE.py:NAME.")
    ] = EMBEDDED_MODEL,
    base_url: Annotated[str | None, typer.Option(help="For a server of your own.")] = None,
    as_json: c.JsonOption = False,
) -> None:
    """Write a commented judge file."""
    opened = jk.GoldenSet.open(golden)
    judge = jk.new_judge(opened.path, name, model=model, base_url=base_url)
    then = step("certify", golden, judge.name)
    if not opened.cases:
        then = step("Judge.run", golden, judge.name, cases="FILE") + ", on a file of your outputs"
    c.emit([Text(f"Wrote {judge.path}. Next: {then}.")], {"judge": judge.path}, as_json=as_json)


def run(
    golden: c.SetArgument,
    judge: c.JudgeArgument,
    cases: Annotated[Path | None, typer.Option(help="Judge these, not the set's own.")] = None,
    out: Annotated[Path | None, typer.Option(help="Where the verdicts go.")] = None,
    columns: c.MapOption = None,
    encoding: c.EncodingOption = None,
    criteria: c.CriterionOption = None,
    sample: c.SampleOption = None,
    seed: c.SeedOption = None,
    repeats: c.RepeatsOption = 1,
    cache: c.CacheOption = True,
    max_calls: c.MaxCallsOption = None,
    dry_run: c.DryRunOption = False,
    as_json: c.JsonOption = False,
) -> None:
    """Judge cases, and write the verdicts as JSON Lines."""
    from judgekit.certificates.model_watch import warn_of_model_change
    from judgekit.judging.runner import RunOptions
    from judgekit.judging.runs import store_run

    opened, chosen = c.open_set_and_judge(golden, judge)
    rubric, judged = opened.rubric.only(criteria), opened.cases
    if cases:
        judged = c.read_cases(cases, opened, columns, encoding)
    options = RunOptions(
        sample=sample, seed=seed, repeats=repeats, cache=cache, max_calls=max_calls
    )
    if dry_run:
        c.emit_plan(chosen.plan(rubric, judged, **options), as_json=as_json)
        return
    if cases and not opened.columns:
        opened.remember_columns(c.pairs(columns, "--map"))
    result = chosen.run(rubric, judged, **options)
    warn_of_model_change(opened, result)
    is_whole_file = cases and not (result.sampled_from or criteria)
    path = (
        result.save(out)
        if out
        else store_run(result, opened.name, judged if is_whole_file else None)
    )
    data = {"verdicts": len(result.verdicts), "unscored": result.unscored, "path": path}
    data |= result.usage.model_dump()
    if repeats > 1:
        data["self_agreement"] = {name: result.self_agreement(name) for name in rubric.criteria}
    lines = [Text(f"Verdicts: {path}")]
    if cases and not (opened.cases or out or sample):
        draw = step("draw", cases, golden, by=chosen.name, size=100)
        lines.append(Text(f"Next: choose what to label, with {draw}."))
    c.emit(chain(result.blocks(), lines), data, as_json=as_json)
