"""Choosing, from many outputs, the few that people will label.

A draw only ever adds to a set. Asked for again, it adds what it lacks of its size. Which of a
set's draws count is for `golden/draws.py` to say.
"""

import json
import random
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from judgekit import workspace
from judgekit.advice import either, option, step
from judgekit.cases import Case
from judgekit.copies import input_names, opening
from judgekit.display import count
from judgekit.errors import InputError, choices
from judgekit.files import PathLike, digest, now
from judgekit.golden.draws import Draw, Stratum
from judgekit.golden.folder import Columns
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.settings import Sampling
from judgekit.importing.case_rows import CaseRows
from judgekit.importing.intake import Imported, Intake, PerCriterion, set_folder
from judgekit.importing.outside_runs import holds_run
from judgekit.importing.scores import OutsideJudge, is_outside_judge, metrics_in
from judgekit.importing.stratifying import (
    MIN_PER_STRATUM,
    Signal,
    allocate,
    random_order,
    signal_in,
    signal_of,
    stratify,
)
from judgekit.judging.runs import Run, case_of, stored_run
from judgekit.modes import ModeName
from judgekit.tables.table import TableSource, source_path

# A file that holds this share of an earlier draw's cases is that draw's file, a little changed.
SAME_FILE_SHARE = 0.8
FIRST_ROWS = 20


def draw(
    source: TableSource,
    set_path: PathLike,
    *,
    size: int = 80,
    by: str | Run | None = None,
    against: "TableSource | None" = None,
    seed: int = 0,
    columns: Columns | None = None,
    keep: Sequence[str] = (),
    rubric: PathLike | None = None,
    mode: ModeName | None = None,
    levels: PerCriterion[str] = (),
    judge: str | None = None,
    judge_prompt: PathLike | None = None,
    judge_model: str | None = None,
    scores: Mapping[str, str] | None = None,
    cuts: PerCriterion[float] = (),
    rename: Mapping[str, str] | None = None,
    note_column: str | None = None,
    encoding: str | None = None,
) -> Imported:
    """Add a random sample of a file's outputs to a set, and record each case's chance.

    The set's figures are then weighted back to all of those outputs.

    Args:
        source: A file or a DataFrame of outputs.
        set_path: The set's folder. A new set is made if there is none.
        size: How many cases the draw holds. Raise it to enlarge the draw; repeating adds nothing.
        by: A judge's `Run` on these outputs, the name of a judge that was run on them, or a column
            or metric with a rough score. Its rare values get more than their share, which is how
            rare failures are found. Without it or `judge`, every output has the same chance.
        against: The old release's outputs. `size` inputs are then drawn with equal chances, each
            with both releases' answers, which is what `rate` needs to tell which is better.
        seed: The same seed gives the same cases, and another seed adds `size` more.
        columns: Where a case's fields are, such as {"output": "reply"}. The set remembers them.
        keep: Other columns to store with the cases. Neither raters nor the judge see them.
        rubric: A golden.toml that a new set starts from.
        mode: A new set's mode. By default, pairwise if there is an `output_b`.
        levels: A new set's levels for what `judge` scored, from worst to best.
        judge: A name for a judge that has already scored these outputs in another tool. The draw
            goes by its scores, and keeps those of the drawn cases, ready to calibrate.
        judge_prompt: The file with the prompt that this judge is given.
        judge_model: Its model, if the file does not record it.
        scores: Each criterion's column of scores, or its metric in an export.
        cuts: The scores at which each better level starts: one list, or one for each criterion.
        rename: Translates the judge's words into levels, such as {"good": "pass"}.
        note_column: The column that explains each score.
        encoding: The file's encoding, if it is not UTF-8.
    """
    if against is not None and by:
        raise InputError(
            f"Two releases' inputs are drawn with equal chances, so leave out {option('by')}. "
            f"{step('rate')} brings in the judge's verdicts afterwards."
        )
    folder, column = set_folder(set_path), by if isinstance(by, str) else None
    if column and judge in (None, column) and is_outside_judge(folder, column):
        judge, by, column = column, None, None
    outside = None
    if judge or judge_prompt or judge_model or scores or cuts:
        outside = OutsideJudge(
            folder, judge or "", judge_prompt, judge_model, scores or {}, cuts, rename, note_column
        )
    apart = [*filter(None, [column]), *(outside.columns if outside else ())]
    reading = {"apart": apart, "keep": keep, "encoding": encoding, "folder": folder}
    outputs = _Outputs(source, columns, **reading)
    values = dict.fromkeys(outside.criteria_in(outputs.rows.contents), ()) if outside else None
    intake = Intake.open(
        folder, outputs.cases, mode=mode, rubric=rubric, values=values or None, levels=levels
    )
    if not outputs.run:
        intake.read_by(outputs.rows)
    if outside:
        outside.match_metrics(intake.rubric, outputs.rows.contents)
    if against is not None:
        parts = _draw_pairs(intake, _Outputs(against, columns, **reading), outputs, size, seed)
    else:
        name, signal = _signal(intake.golden, outputs, by, outside)
        parts = [_draw_one(intake, outputs, signal, size, seed, by=name)]
        if parts[0].has_grown and len(parts[0].ids) == 1:
            intake.tally.notes.append(
                "Every output had the same chance, so the draw may hold few failures. To find "
                f"more, run a judge that tells them apart, and draw with {option(by='JUDGE')}."
            )
    _record(intake, parts, size, seed)
    if outside:
        outside.add_scores(intake, *((part.outputs.rows.contents, part.cases) for part in parts))
    return intake.finish()


def random_sample(
    source: TableSource,
    set_path: PathLike,
    *,
    size: int,
    seed: int = 0,
    columns: Columns | None = None,
    keep: Sequence[str] = (),
    encoding: str | None = None,
) -> tuple[GoldenSet, list[str]]:
    """Draw outputs to be read, with equal chances. A new set gets no criterion.

    Returns the set, and the ids of all of the draw's cases in a random order.
    """
    folder = set_folder(set_path)
    outputs = _Outputs(source, columns, keep=keep, encoding=encoding, folder=folder)
    intake = Intake.open(folder, outputs.cases, values={})
    if intake.rubric.mode.compares:
        raise InputError(
            "These are pairs, and a review reads one output at a time. Name a new set, and leave "
            f"the second output out with {option(columns={'output_b': ''})}."
        )
    intake.read_by(outputs.rows)
    part = _draw_one(intake, outputs, ["all"] * len(outputs.cases), size, seed, for_review=True)
    _record(intake, [part], size, seed)
    golden = intake.finish().golden
    return golden, [case for case in part.ids["all"] if case in golden.by_id]


class _Outputs:
    """A file to draw from. The keywords are those of `CaseRows`."""

    def __init__(self, source: TableSource, columns: Columns | None, **reading: Any) -> None:
        self._path = source_path(source)
        self.source = self._path.name if self._path else None
        self.name = str(self._path or "the DataFrame")
        # `rate` may have been given nothing but a saved run, so two releases may be two of those.
        self.run = self._path and holds_run(self._path) and Run.load(workspace.locate(self._path))
        if self.run:
            self.cases = list(map(case_of, {v.case: v for v in self.run.verdicts}.values()))
        else:
            self._rows = CaseRows(source, columns, **reading)
            self.cases = self._rows.cases()
        self.hashes = [case.digest for case in self.cases]
        self.hash = digest(sorted(self.hashes))

    @property
    def rows(self) -> CaseRows:
        if self.run:
            raise InputError(
                f"{self.name} holds verdicts. Draw from the file of outputs itself, and add "
                f"{option(by='JUDGE')}."
            )
        return self._rows

    def family_in(self, golden: GoldenSet) -> str | None:
        """The family of the set's latest draw from nearly these outputs, if there is one."""
        for earlier in reversed(golden.draws):
            drawn = [golden.stored[case].texts for case in earlier.cases if case in golden.stored]
            if not (earlier.sampling and drawn):
                continue
            # By the fields that it read, so that it also holds after one more was mapped.
            fields = {field for texts in drawn for field in texts}
            here = {hash(tuple(getattr(case, name) for name in fields)) for case in self.cases}
            found = sum(hash(tuple(map(texts.get, fields))) in here for texts in drawn)
            if found >= SAME_FILE_SHARE * len(drawn):
                return earlier.family
        return None


class _Part:
    """One file's part of a draw, as it grows.

    Attributes:
        ids: By stratum, the ids of the drawn cases.
        cases: By their place in the file, the drawn cases as the set has them.
    """

    def __init__(
        self, intake: Intake, outputs: _Outputs, strata: Sequence[str], **fields: Any
    ) -> None:
        """Take up the set's draw from the same `strata`, or else begin a `Draw` with `fields`."""
        self._intake, self.outputs, self._strata = intake, outputs, strata
        golden, sizes = intake.golden, sorted(Counter(strata).items())
        empty = [Stratum(name=name, outputs=size, cases=[]) for name, size in sizes]
        fresh = Draw(outputs_hash=outputs.hash, sizes={}, strata=empty, **fields)
        # By the id of each of the set's cases, where its texts are in the file.
        by_hash: dict[str, list[int]] = {case.digest: [] for case in golden.stored.values()}
        for place, hashed in enumerate(outputs.hashes):
            if hashed in by_hash:
                by_hash[hashed].append(place)
        self._places = {id_: by_hash[case.digest] for id_, case in golden.stored.items()}
        self.draw = next((each for each in golden.draws if self._is_like(each, fresh)), fresh)
        self.ids = {stratum.name: list(stratum.cases) for stratum in self.draw.strata}
        self.cases: dict[int, Case] = {}
        for name, id_ in ((name, id_) for name, ids in self.ids.items() for id_ in ids):
            free = [
                p for p in self._places.get(id_, ()) if strata[p] == name and p not in self.cases
            ]
            if free:
                # Of several copies of a text, the one with its id.
                place = min(free, key=lambda place: outputs.cases[place].id != id_)
                self.cases[place] = intake.reuse(golden.stored[id_], outputs.cases[place])
        # A case can stand for the outputs of one file only.
        others = (d for d in golden.draws if not d.shares_outputs(self.draw))
        self._taken = {case for each in (self.draw, *others) for case in each.cases}

    def _is_like(self, earlier: Draw, fresh: Draw) -> bool:
        """Whether it cut the same outputs into the same strata, by whatever name."""

        def design(draw: Draw) -> tuple[object, ...]:
            sizes = {stratum.name: stratum.outputs for stratum in draw.strata}
            return draw.outputs_hash, draw.against, draw.for_review, sizes

        return design(earlier) == design(fresh) and all(
            any(self._strata[place] == stratum.name for place in places)
            for stratum in earlier.strata
            for places in filter(None, map(self._places.get, stratum.cases))
        )

    def lacking(self, size: int, seed: int) -> int:
        """How many more cases it needs to have `size` by this seed."""
        if size < 1:
            raise InputError(f"{option(size=size)}: draw at least one case. 50 to 100 is usual.")
        return max(size - self.draw.sizes.get(seed, 0), 0)

    @property
    def has_grown(self) -> bool:
        return sum(map(len, self.ids.values())) > len(self.draw.cases)

    def take(self, place: int, **renamed: str) -> None:
        """Draw an output: as a case that the set has, with its labels, or else as a new one."""
        intake, row = self._intake, self.outputs.cases[place]
        twin = next((each for each in intake.twins(row) if each.id not in self._taken), None)
        if twin:
            case = intake.reuse(twin, row)
        else:
            row = row.model_copy(update=renamed)
            case = intake.add(row, self.outputs.name, self.draw.id_suffix)
        self._taken.add(case.id)
        self.cases[place] = case
        self.ids[self._strata[place]].append(case.id)


def _signal(
    golden: GoldenSet, outputs: _Outputs, by: str | Run | None, outside: OutsideJudge | None
) -> tuple[str | None, Signal]:
    """The name of what the outputs are cut into strata by, and its value for each."""
    contents = outputs.rows.contents
    if not by:
        if outside:
            return outside.name, signal_in(contents, list(outside.metrics.values()))
        return None, ["all"] * len(outputs.cases)
    if isinstance(by, Run):
        return by.judge.name, signal_of(by, outputs.cases, golden.rubric)
    if by in metrics_in(contents) or contents.table.has(by):
        return by, signal_in(contents, [by])
    judges = sorted(file.stem for file in (golden.path / "judges").glob("*.toml"))
    if by not in judges:
        names = dict.fromkeys([*metrics_in(contents), *contents.table.columns, *judges])
        raise InputError(
            f"{outputs.name}: no column or judge is called {by!r}. {choices(by, names)}"
        )
    if (run := stored_run(golden.name, by, outputs.cases)) is None:
        running = step("Judge.run", golden.short_path, by, cases=outputs.name)
        remedy = either(
            terminal=f"First run {running}.", python=f"Give its `Run` as {option('by')}."
        )
        raise InputError(f"{by} has not judged these outputs yet. {remedy}")
    return by, signal_of(run, outputs.cases, golden.rubric)


def _draw_one(
    intake: Intake, outputs: _Outputs, signal: Signal, size: int, seed: int, **fields: Any
) -> _Part:
    """Draw from what is left of each stratum, which keeps the chances within it equal.

    `fields` are those of the `Draw`, if it is a new one.
    """
    golden, strata = intake.golden, stratify(signal, size // MIN_PER_STRATUM)
    # Without the seed, so that two clones' draws from the same strata become one.
    id_ = digest(sorted(map(str.__add__, outputs.hashes, strata)), fields.get("for_review", False))
    fields["first_rows"] = digest(json.dumps(outputs.rows.table.rows[:FIRST_ROWS], default=str))
    part = _Part(intake, outputs, strata, id=id_, same_as=outputs.family_in(golden), **fields)
    if not (more := part.lacking(size, seed)):
        return part
    sizes = {stratum.name: stratum.outputs for stratum in part.draw.strata}
    shares = allocate(sizes, {name: len(ids) for name, ids in part.ids.items()}, more)
    # Another release gets other luck, or its unchanged outputs would be labelled a second time.
    labelled = golden.labelled
    others = (d for d in golden.draws if d.sampling and not d.shares_outputs(part.draw))
    luck = f"{seed}/{sum(each.is_begun(labelled) for each in others)}"
    chosen = []
    for place in random_order(outputs.cases, outputs.hashes, luck):
        if shares[strata[place]] > 0 and place not in part.cases:
            shares[strata[place]] -= 1
            chosen.append(place)
    # The order of choosing follows quality, which raters must not be able to tell.
    random.Random(f"{luck}/{id_}").shuffle(chosen)
    for place in chosen:
        part.take(place)
    if len(chosen) < more:
        intake.tally.notes.append(f"The file has only {count(len(chosen), 'output')} to draw.")
    return part


def _draw_pairs(intake: Intake, old: _Outputs, new: _Outputs, size: int, seed: int) -> list[_Part]:
    """Draw inputs with equal chances, and add every answer to them.

    To a calibration, each release's half is a random draw like any other.
    """
    if old.hash == new.hash:
        raise InputError("Both files hold the same outputs, so there is nothing to compare.")
    names = input_names(*({case.id: case for case in each.cases} for each in (old, new)))
    halves = []
    for own, other, own_names in ((old, new, names[0]), (new, old, names[1])):
        strata = ["all"] * len(own.cases)
        part = _Part(intake, own, strata, id=digest(own.hash, other.hash), against=other.hash)
        halves.append((part, {name: place for place, name in enumerate(own_names)}))
    parts = [part for part, _ in halves]
    if not (more := parts[0].lacking(size, seed)):
        return parts

    left = _undrawn_inputs(halves)
    # Other inputs for each pair of releases, as the next may be mended on those labelled before.
    chance = random.Random(f"{seed}/{parts[0].draw.id}/{len(left)}")
    inputs = chance.sample(left, min(more, len(left)))
    answers = [(part, at[name], name) for name in inputs for part, at in halves if name in at]
    chance.shuffle(answers)
    for part, place, name in answers:
        # The files' own ids would clash, or tell a rater the release.
        case = part.outputs.cases[place]
        id_ = f"p{digest(part.draw.id, case.digest, len(part.ids['all']))[:12]}"
        part.take(place, id=id_, group=case.group or f"input-{name}")
    if len(inputs) < more:
        intake.tally.notes.append(f"The files have only {count(len(inputs), 'input')} to draw.")
    (_, before), (_, after) = halves
    openings = ((old.cases[before[name]], new.cases[after[name]]) for name in before.keys() & after)
    unlike = sum(opening(one) != opening(other) for one, other in openings)
    if unlike := unlike + len(before.keys() ^ after):
        intake.tally.warnings.append(
            f"Only one file has {count(unlike, 'input')}, or the two word them differently, so a "
            "difference may come from the inputs. Answers to one task are paired by their ids."
        )
    return parts


def _undrawn_inputs(halves: Sequence[tuple[_Part, Mapping[str, int]]]) -> list[str]:
    """By texts and not by place, as the same answer may have been given to equal inputs."""
    drawn = [Counter(part.outputs.hashes[place] for place in part.cases) for part, _ in halves]
    left = []
    for name in sorted({name for _, places in halves for name in places}):
        answers = [
            (held, part.outputs.hashes[places[name]])
            for held, (part, places) in zip(drawn, halves, strict=True)
            if name in places
        ]
        if all(held[hashed] > 0 for held, hashed in answers):
            for held, hashed in answers:
                held[hashed] -= 1
        else:
            left.append(name)
    return left


def _record(intake: Intake, parts: Sequence[_Part], size: int, seed: int) -> None:
    """Store a draw that has grown, or that is to be the latest again."""
    if not any(part.has_grown for part in parts):
        intake.tally.notes.append(
            f"The set holds this draw already. For more cases, raise {option('size')}."
        )
        if not _is_overtaken(intake.golden, parts[0].draw):
            return
    time = now()
    for part in parts:
        earlier = part.draw
        sampling = Sampling(
            method="spread" if earlier.by else "random",
            source=part.outputs.source,
            population=earlier.outputs,
            size=sum(map(len, part.ids.values())),
            seed=seed,
        )
        changes = {
            "time": time,
            "sampling": sampling,
            "sizes": earlier.sizes | {seed: max(size, earlier.sizes.get(seed, 0))},
            "strata": [s.model_copy(update={"cases": part.ids[s.name]}) for s in earlier.strata],
        }
        intake.add_draw(earlier.model_copy(update=changes))
        # With this, the set cannot pass for one chosen by hand if its draws/ are left behind.
        if intake.is_new and not earlier.against:
            intake.edit_setting("sampling", sampling.model_dump(exclude_none=True))


def _is_overtaken(golden: GoldenSet, own: Draw) -> bool:
    """Whether later draws are served before this one, while there is still something to label."""
    since = golden.draws[golden.draws.index(own) :]
    since = [each for each in since if each.sampling and each.for_review == own.for_review]
    labelled = golden.labelled
    is_open = any(case not in labelled for each in since for case in each.cases)
    return is_open and since[-1].request != own.request
