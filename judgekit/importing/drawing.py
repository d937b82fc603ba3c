"""Choosing, from many outputs, the few that people will label."""

from pathlib import Path
from typing import Literal, get_args

from judgekit import workspace
from judgekit.advice import option, step
from judgekit.cases import Case
from judgekit.errors import InputError, choices
from judgekit.files import PathLike
from judgekit.golden.columns import Columns
from judgekit.golden.golden_set import GoldenSet, one_sided
from judgekit.golden.settings import Sampling
from judgekit.importing import stratifying
from judgekit.importing.case_rows import CaseRows
from judgekit.importing.drafts import Draft, choose_mode, is_set, set_folder
from judgekit.importing.outcome import Imported
from judgekit.importing.outside_runs import holds_run
from judgekit.importing.paired_draws import draw_pairs, release_files
from judgekit.importing.sampler import Sampler
from judgekit.judging.runs import Run
from judgekit.judging.verdicts import case_of
from judgekit.modes import ModeName
from judgekit.tables.table import TableSource, source_path

Method = Literal["spread", "random", "by_verdict"]


def draw(
    source: TableSource,
    set_path: PathLike,
    *,
    size: int = 80,
    method: Method = "spread",
    by: str | Run | None = None,
    against: "TableSource | None" = None,
    seed: int = 0,
    columns: Columns | None = None,
    rubric: PathLike | None = None,
    mode: ModeName | None = None,
    encoding: str | None = None,
) -> Imported:
    """Add a random sample of a file's outputs to a set, and record each case's chance.

    The set's figures are then weighted back to all of those outputs.

    Args:
        source: A file or a DataFrame of outputs.
        set_path: The set's folder. A new set is made if there is none.
        size: How many cases the draw holds. Raise it to enlarge the draw; repeating adds nothing.
        method: "spread" and "by_verdict" give rare values of `by` more than their share, which is
            how rare failures are found. "random" gives every output the same chance.
        by: A judge's `Run` on these outputs, the name of a judge that was last run on them,
            or a column or metric with a rough score. Raters never see it.
        against: The old release's outputs. `size` inputs are then drawn with equal chances, each
            with both releases' answers, which is what `rate` needs to tell which is better.
        seed: The same seed gives the same cases, and another seed adds `size` more.
        columns: Where a case's fields are, such as {"output": "reply"}. The set remembers them.
        rubric: A golden.toml that a new set starts from.
        mode: A new set's mode. By default, pairwise if there is an `output_b`.
        encoding: The file's encoding, if it is not UTF-8.
    """
    if method not in get_args(Method):
        raise InputError(f"{method!r} is not a method. {choices(method, get_args(Method))}")
    if size < 1:
        raise InputError(f"{option(size=size)}: draw at least one case. 50 to 100 is usual.")
    if method == "by_verdict" and not by:
        raise InputError(
            f"{option(method=method)} needs the judge's verdicts. Add {option(by='COLUMN')}."
        )
    if against is not None:
        if by:
            raise InputError(
                f"Two releases' inputs are drawn with equal chances, so leave out {option('by')}. "
                f"{step('rate')} brings in the judge's verdicts afterwards."
            )
        folder = set_folder(set_path)
        files = (_release(each, folder, columns, encoding) for each in (against, source))
        old, new = release_files(*files)
        draft = _draft(folder, list(new.answers.values()), mode, rubric)
        if draw_pairs(draft, old, new, size, seed):
            draft.remember_columns(columns or {})
        return draft.finish()
    path = source_path(source)
    if path and holds_run(path):
        raise InputError(
            f"{path} holds verdicts. Draw from the file of outputs itself, and add "
            f"{option(by='JUDGE')}."
        )
    folder, apart = set_folder(set_path), [by] if by and isinstance(by, str) else []
    rows = CaseRows.open(source, columns, apart=apart, encoding=encoding, folder=folder)
    cases = rows.cases()
    draft = _draft(folder, cases, mode, rubric)

    signal = stratifying.signal_in(rows, by) if by and isinstance(by, str) else None
    if by and signal is None:
        run = by if isinstance(by, Run) else stratifying.latest_run(draft.golden, by, rows)
        by, signal = run.judge.name, stratifying.signal_of(run, cases, draft.rubric)
    stratified = signal is not None and method != "random"
    sample = Sampler(
        draft,
        cases,
        signal=signal if signal and stratified else ["all"] * len(cases),
        by=str(by) if stratified else None,
        size=size,
        seed=seed,
        sampling=Sampling(method=method, source=path and path.name, seed=seed),
        where=rows.table.name,
        ids_are_derived="id" not in rows.columns,
    ).draw()
    if sample:
        draft.remember_columns(columns or {})
        draft.mention_conversations(rows.columns, columns or {})
    if sample and not by:
        draft.tally.warnings.append(
            "The draw spans tags and lengths, but not quality, so it may hold few failures. To "
            f"find more, run the judge on these outputs first, and draw with {option(by='JUDGE')}."
        )
    elif sample and signal:
        values = dict(zip((case.id for case in cases), signal, strict=True))
        if warning := one_sided(str(by), (values[case.id] for case in sample)):
            draft.tally.warnings.append(warning)
    return draft.finish()


def _draft(
    folder: Path, cases: list[Case], mode: ModeName | None, rubric: PathLike | None
) -> Draft:
    if is_set(folder):
        draft = Draft(GoldenSet(folder))
    elif rubric:
        draft = Draft.from_rubric(folder, rubric, choose_mode(mode, cases), "")
    else:
        draft = Draft.from_template(folder, choose_mode(mode, cases), "", {})
    draft.check_request(mode, rubric)
    return draft


def _release(
    source: TableSource, folder: Path, columns: Columns | None, encoding: str | None
) -> tuple[str | None, list[Case]]:
    """From a saved run too, since `rate` may have been given nothing else."""
    path = source_path(source)
    if path and holds_run(path):
        judged = {v.case: v for v in Run.load(workspace.locate(path)).verdicts}.values()
        cases = list(map(case_of, judged))
    else:
        cases = CaseRows.open(source, columns, encoding=encoding, folder=folder).cases()
    return path.name if path else None, cases
