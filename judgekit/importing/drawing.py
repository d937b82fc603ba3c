"""Choosing, from many outputs, the few that people will label.

A draw only ever adds to a set. Asked for again, it adds what it lacks of its size. Which of a
set's draws count is for `golden/draws.py` to say.
"""

import json
import random
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from hashlib import sha256
from math import sqrt
from typing import Any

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
from judgekit.importing.exports import Contents
from judgekit.importing.intake import Imported, Intake, PerCriterion, set_folder
from judgekit.importing.scores import OutsideJudge, holds_run, is_outside_judge
from judgekit.judging.runs import Run, Verdict, case_of, stored_run
from judgekit.levels import as_number, level_key
from judgekit.modes import ModeName
from judgekit.rubric import Rubric
from judgekit.tables.table import TableSource, is_missing, source_path

# A file that holds this share of an earlier draw's cases is that draw's file, a little changed.
SAME_FILE_SHARE = 0.8
FIRST_ROWS = 20
BANDS = 5
MAX_STRATA = 8
MIN_PER_STRATUM = 2
# A run that lacks more of a file's outputs than this was a run on something else.
MAX_UNJUDGED = 0.05

# For each output, a number or a word that says roughly how good it is.
Signal = Sequence[float | str]


def draw(
    source: TableSource,
    set_path: PathLike,
    *,
    size: int = 80,
    by: str | Run | None = None,
    against: "TableSource | None" = None,
    seed: int = 0,
    name: str | None = None,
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
        name: A draw replaces any of the same name from other outputs, such as a wrong file or
            column. Their labels are kept, but leave the figures.
        judge: A name for a judge that has already scored these outputs in another tool. The draw
            goes by its scores, and keeps those of the drawn cases, ready to calibrate.

    As in `import_cases`, `columns`, `keep` and `encoding` say how to read the file, and `rubric`,
    `mode` and `levels` start a new set. `judge_prompt`, `judge_model`, `scores`, `cuts`, `rename`
    and `note_column` describe the `judge` and its scores.
    """
    if against is not None and by:
        raise InputError(
            f"Two releases' inputs are drawn with equal chances, so leave out {option('by')}. "
            f"{step('rate')} brings in the judge's verdicts afterwards."
        )
    folder, column = set_folder(set_path), by if isinstance(by, str) else None
    # To draw by an outside judge is to draw with it, so that the drawn cases' scores are kept.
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
    criteria = outside.criteria_in(outputs.rows.contents) if outside else {}
    values = dict.fromkeys(criteria, ()) or None
    intake = Intake.open(
        folder, outputs.cases, mode=mode, rubric=rubric, values=values, levels=levels
    )
    if not outputs.is_run:
        intake.read_by(outputs.rows)
    if outside:
        outside.match_metrics(intake.rubric, outputs.rows.contents)
    if against is not None:
        parts = _draw_pairs(intake, _Outputs(against, columns, **reading), outputs, size, seed)
    else:
        signal_name, signal = _signal(intake.golden, outputs, by, outside)
        parts = [_draw_one(intake, outputs, signal, size, seed, name=name, by=signal_name)]
        if parts[0].has_grown and len(parts[0].ids) == 1:
            intake.tally.notes.append(
                "Every output had the same chance, so the draw may hold few failures. To find "
                f"more, run a judge that tells them apart, and draw with {option(by='JUDGE')}."
            )
    _record(intake, parts, size, seed, name)
    if outside:
        outside.add_scores(intake, *((part.outputs.rows.contents, part.cases) for part in parts))
    drawn = {case for part in parts for ids in part.ids.values() for case in ids}
    waiting = len(drawn - intake.golden.labelled)
    summary = f"The draw from {outputs.name} has {count(len(drawn), 'case')}, {waiting:,} to label."
    intake.tally.notes.insert(0, summary)
    return intake.finish()


def random_sample(
    source: TableSource,
    set_path: PathLike,
    *,
    size: int,
    owner: str = "",
    seed: int = 0,
    name: str | None = None,
    columns: Columns | None = None,
    encoding: str | None = None,
) -> tuple[GoldenSet, list[str]]:
    """Draw outputs to be read, with equal chances. A new set gets no criterion.

    Returns the set, and the ids of all of the draw's cases in a random order.
    """
    folder = set_folder(set_path)
    outputs = _Outputs(source, columns, encoding=encoding, folder=folder)
    intake = Intake.open(folder, outputs.cases, values={}, owner=owner)
    if intake.rubric.mode.compares:
        raise InputError(
            "These are pairs, and a review reads one output at a time. Name a new set, and leave "
            f"the second output out with {option(columns={'output_b': ''})}."
        )
    intake.read_by(outputs.rows)
    alike = ["all"] * len(outputs.cases)
    part = _draw_one(intake, outputs, alike, size, seed, name=name, for_review=True)
    _record(intake, [part], size, seed, name)
    golden = intake.finish().golden
    return golden, [case for case in part.ids["all"] if case in golden.by_id]


class _Outputs:
    """A file to draw from: of outputs or, as one of two releases, of a judge's verdicts on them.

    The keywords are those of `CaseRows`.
    """

    def __init__(self, source: TableSource, columns: Columns | None, **reading: Any) -> None:
        path = source_path(source)
        self.source = path.name if path else None
        self.name = str(path or "the DataFrame")
        self.is_run = path is not None and holds_run(path)
        if self.is_run:
            one_each = {verdict.case: verdict for verdict in Run.load(self.name).verdicts}
            self.cases = list(map(case_of, one_each.values()))
        else:
            self._rows = CaseRows(source, columns, **reading)
            self.cases = self._rows.cases()
        self.hashes = [case.digest for case in self.cases]
        self.hash = digest(sorted(self.hashes))

    @property
    def rows(self) -> CaseRows:
        if self.is_run:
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
        for name, ids in self.ids.items():
            for id_ in ids:
                self._find_again(id_, name)
        # A case can stand for the outputs of one file only.
        others = (d for d in golden.draws if not d.shares_outputs(self.draw))
        self._taken = {case for each in (self.draw, *others) for case in each.cases}

    def _find_again(self, id_: str, stratum: str) -> None:
        """Give a case that was drawn before its place in the file."""
        rows, places = self.outputs.cases, self._places.get(id_, ())
        if free := [at for at in places if self._strata[at] == stratum and at not in self.cases]:
            # Of several copies of a text, the one with its id.
            place = min(free, key=lambda place: rows[place].id != id_)
            self.cases[place] = self._intake.reuse(self._intake.golden.stored[id_], rows[place])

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
        """Draw an output: as a case that the set has, with its labels, or else as a new one.

        Only a new one gets the `renamed` fields.
        """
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
            return outside.name, _signal_in(contents, list(outside.metrics.values()))
        return None, ["all"] * len(outputs.cases)
    if isinstance(by, Run):
        return by.judge.name, signal_of(by, outputs.cases, golden.rubric)
    if by in contents.metrics or contents.table.has(by):
        return by, _signal_in(contents, [by])
    judges = sorted(file.stem for file in (golden.path / "judges").glob("*.toml"))
    if by not in judges:
        names = dict.fromkeys([*contents.metrics, *contents.table.columns, *judges])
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
    intake: Intake,
    outputs: _Outputs,
    signal: Signal,
    size: int,
    seed: int,
    *,
    name: str | None,
    by: str | None = None,
    for_review: bool = False,
) -> _Part:
    """Draw from what is left of each stratum, which keeps the chances within it equal."""
    golden, strata = intake.golden, stratify(signal, size // MIN_PER_STRATUM)
    # Without the seed, so that two clones' draws from the same strata become one.
    id_ = digest(sorted(map(str.__add__, outputs.hashes, strata)), for_review)
    first_rows = None
    if not outputs.source:
        first_rows = digest(json.dumps(outputs.rows.table.rows[:FIRST_ROWS], default=str))
    family = outputs.family_in(golden)
    part = _Part(
        intake,
        outputs,
        strata,
        id=id_,
        name=name,
        first_rows=first_rows,
        same_as=family,
        by=by,
        for_review=for_review,
    )
    if not (more := part.lacking(size, seed)):
        return part
    sizes = {stratum.name: stratum.outputs for stratum in part.draw.strata}
    shares = _allocate(sizes, {name: len(ids) for name, ids in part.ids.items()}, more)
    # Another release gets other luck, or its unchanged outputs would be labelled a second time.
    labelled = golden.labelled
    kept = (d for d in golden.draws if d.sampling and not (name and d.name == name))
    others = (d for d in kept if not d.shares_outputs(part.draw))
    luck = f"{seed}/{sum(each.is_begun(labelled) for each in others)}"
    chosen = []
    for place in _random_order(outputs.cases, outputs.hashes, luck):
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
    parts = [
        _Part(intake, own, ["all"] * len(own.cases), id=digest(own.hash, to.hash), against=to.hash)
        for own, to in ((old, new), (new, old))
    ]
    # For each release, by the name of an input, the place of its answer.
    before, after = (
        {name: place for place, name in enumerate(names)}
        for names in input_names(*({case.id: case for case in each.cases} for each in (old, new)))
    )
    halves = [(parts[0], before), (parts[1], after)]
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
    openings = ((old.cases[before[name]], new.cases[after[name]]) for name in before.keys() & after)
    unlike = sum(opening(one) != opening(other) for one, other in openings)
    unlike += len(before.keys() ^ after)
    if unlike:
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


def _record(intake: Intake, parts: Sequence[_Part], size: int, seed: int, name: str | None) -> None:
    """Store a draw that has grown, or that is to be the latest again."""
    if not any(part.has_grown for part in parts):
        intake.tally.notes.append(
            f"The set holds this draw already. For more cases, raise {option('size')}."
        )
        if not _is_overtaken(intake.golden, parts[0].draw, name):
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
            "name": None if earlier.against else earlier.name or name,
            "sampling": sampling,
            "sizes": earlier.sizes | {seed: max(size, earlier.sizes.get(seed, 0))},
            "strata": [s.model_copy(update={"cases": part.ids[s.name]}) for s in earlier.strata],
        }
        intake.add_draw(earlier.model_copy(update=changes))
        # With this, the set cannot pass for one chosen by hand if its draws/ are left behind.
        if intake.is_new and not earlier.against:
            intake.edit_setting("sampling", sampling.model_dump(exclude_none=True))


def _is_overtaken(golden: GoldenSet, own: Draw, name: str | None) -> bool:
    """Whether another draw has its name, or is served first while there is something to label."""
    alike = [each for each in golden.draws if each.sampling and each.for_review == own.for_review]
    if name and own.name in (None, name) and not own.against:
        named = [each for each in alike if each.name == name]
        if named[-1:] != [own]:
            return True
    since, labelled = alike[alike.index(own) :], golden.labelled
    is_open = any(case not in labelled for each in since for case in each.cases)
    return is_open and since[-1].request != own.request


def _signal_in(contents: Contents, names: Sequence[str]) -> Signal:
    """What some columns, or an export's metrics, say of each row. Several are halved and joined."""
    signals = [list(map(_value, _cells(contents, name))) for name in names]
    if len(signals) == 1:
        return signals[0]
    return [", ".join(halves) for halves in zip(*(_banded(s, 2) for s in signals), strict=True)]


def signal_of(run: Run, cases: Sequence[Case], rubric: Rubric) -> Signal:
    """What a judge made of each case: its probability or its level, or the criteria it failed."""
    said: dict[str, dict[tuple[str, ...], Verdict]] = defaultdict(dict)
    for verdict in run.verdicts:
        said[verdict.criterion][tuple(verdict.texts.values())] = verdict

    def signal(case: Case) -> float | str | None:
        texts = tuple(case.texts.values())
        verdicts = [by_texts[texts] for by_texts in said.values() if texts in by_texts]
        if len(verdicts) == 1:
            [only] = verdicts
            return (only.score or "") if only.probability is None else only.probability
        known = (each for each in verdicts if each.criterion in rubric.criteria)
        failed = (it.criterion for it in known if it.score not in rubric[it.criterion].passing)
        return f"fails {', '.join(failed) or 'nothing'}" if verdicts else None

    signals = list(map(signal, cases))
    if (unjudged := signals.count(None)) > MAX_UNJUDGED * len(cases):
        raise InputError(
            f"{run.judge.name} has no verdict on {unjudged:,} of these {len(cases):,} outputs. Run "
            f"it on this whole file, with the same {option('columns')} as here."
        )
    return ["" if each is None else each for each in signals]


def stratify(signal: Signal, most: int) -> list[str]:
    """Each output's stratum: its signal's value or band. The rarest values share one."""
    most = max(min(most, MAX_STRATA), 1)
    names = _banded(signal, min(most, BANDS))
    uses = Counter(names)
    kept = uses if len(uses) <= most else dict(uses.most_common(most - 1))
    return [(name or "blank") if name in kept else "other values" for name in names]


def _allocate(sizes: Mapping[str, int], drawn: Mapping[str, int], more: int) -> Counter[str]:
    """Share out more labels, toward shares in proportion to the square roots of the sizes.

    That finds rare failures, and leaves the large strata enough to show what the judge misses.
    """
    added: Counter[str] = Counter()

    def claim(name: str) -> tuple[bool, bool, float]:
        """Whether it has outputs left, whether it lacks its minimum, and then its due."""
        has = drawn.get(name, 0) + added[name]
        return has < sizes[name], has < MIN_PER_STRATUM, sqrt(sizes[name]) / (has + 0.5)

    for _ in range(min(more, sum(sizes.values()) - sum(drawn.values()))):
        added[max(sizes, key=claim)] += 1
    return added


def _random_order(cases: Sequence[Case], hashes: Sequence[str], seed: str) -> list[int]:
    """The places of `cases` in a random order, of which any start has each tag's due share.

    An output's luck depends on the hash of its texts. So two draws from nearly the same file
    choose nearly the same outputs, as far as their strata allow, and few labels go to waste.
    """
    uses, copies = Counter(tag for case in cases for tag in case.tags), Counter[str]()
    by_tag: dict[str, list[tuple[float, int]]] = defaultdict(list)
    for place, (case, hashed) in enumerate(zip(cases, hashes, strict=True)):
        copies[hashed] += 1
        rarest = min(case.tags, key=lambda tag: (uses[tag], tag)) if case.tags else ""
        by_tag[rarest].append((_luck(f"{seed}/{hashed}/{copies[hashed]}"), place))
    positions = [0.0] * len(cases)
    for members in by_tag.values():
        members.sort()
        start = _luck(str(members[0][0]))
        for rank, (_, place) in enumerate(members):
            positions[place] = (rank + start) / len(members)
    return sorted(range(len(cases)), key=positions.__getitem__)


def _luck(text: str) -> float:
    """A number from 0 to 1 that is always the same for a text, and otherwise as good as random."""
    return int.from_bytes(sha256(text.encode()).digest()[:8]) / 2**64


def _cells(contents: Contents, name: str) -> list[Any]:
    if name not in contents.metrics:
        return contents.table.column(name)
    return [
        next((it.value for it in item.scores if it.metric == name and not it.problem), None)
        for item in contents.items
    ]


def _value(cell: Any) -> float | str:
    if (number := as_number(cell)) is not None:
        return number
    return "" if is_missing(cell) else level_key(cell)


def _banded(values: Signal, bands: int) -> list[str]:
    """Cut numbers into bands of equal width, so that a thin tail of bad outputs gets its own."""
    numbers = {value for value in values if not isinstance(value, str)}
    named = {number: f"{number:g}" for number in numbers} if len(numbers) <= bands else {}
    if len(numbers) > bands:
        low = min(numbers)
        width = max(numbers) / bands - low / bands
        names = [f"{low + band * width:g} to {low + (band + 1) * width:g}" for band in range(bands)]
        named = {n: names[min(int(n / width - low / width), bands - 1)] for n in numbers}
    return [value if isinstance(value, str) else named[value] for value in values]
