"""Choosing, from many outputs, the few that people will label."""

import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from judgekit.cases import Case
from judgekit.display import count
from judgekit.errors import InputError, choices
from judgekit.files import PathLike, digest
from judgekit.golden.draws import (
    Draw,
    Origin,
    Stratum,
    outputs_hash,
    recorded_draws,
)
from judgekit.golden.golden_set import one_sided
from judgekit.golden.settings import Sampling
from judgekit.importing import stratifying
from judgekit.importing.case_rows import CaseRows, Columns
from judgekit.importing.drafts import Draft, evident_mode, is_set, set_folder
from judgekit.importing.outcome import Imported
from judgekit.judging.runs import Run
from judgekit.judging.sampling import systematic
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
        by: A judge's `Run` on these outputs, the name of a judge that `judgekit run` ran on them,
            or a column or metric with a rough score. Raters never see it.
        seed: The same seed gives the same cases, and another seed adds `size` more.
        columns: Where a case's fields are, such as {"output": "reply"}.
        rubric: A golden.toml that a new set starts from.
        mode: A new set's mode. By default, pairwise if there is an `output_b`.
        encoding: The file's encoding, if it is not UTF-8.
    """
    if method not in get_args(Method):
        raise InputError(f"{method!r} is not a method. {choices(method, get_args(Method))}")
    if size < 1:
        raise InputError(f"--size {size}: draw at least one case. 50 to 100 is usual.")
    if method == "by_verdict" and not by:
        raise InputError("--method by_verdict needs the judge's verdicts. Add --by COLUMN.")
    path = source_path(source)
    if path and path.with_suffix(".run.json").exists():
        raise InputError(
            f"{path} holds verdicts. Draw from the file of outputs itself, and add --by JUDGE."
        )
    apart = [by] if by and isinstance(by, str) else []
    rows = CaseRows.open(source, columns, apart=apart, encoding=encoding)
    cases, folder = rows.cases(), set_folder(set_path)
    if is_set(folder):
        draft = Draft(folder)
    elif rubric:
        draft = Draft.from_rubric(folder, rubric, mode or evident_mode(cases), "")
    else:
        draft = Draft.from_template(folder, mode or evident_mode(cases), "", {})
    draft.require_mode(mode)

    signal = stratifying.signal_in(rows, by) if by and isinstance(by, str) else None
    if by and signal is None:
        run = by if isinstance(by, Run) else stratifying.latest_run(draft, by, rows)
        by, signal = run.judge.name, stratifying.signal_of(run, cases, draft.rubric)
    stratified = signal is not None and method != "random"
    request = _Request(
        Sampling(method=method, source=path and path.name, size=size, seed=seed),
        by=str(by) if stratified else None,
        cases=cases,
        signal=signal if signal and stratified else ["all"] * len(cases),
        where=rows.table.name,
        ids_are_derived="id" not in rows.columns,
    )
    sample = _Drawing(draft, request, size, seed).carry_out()
    if sample and not by:
        draft.tally.warnings.append(
            "The draw spans tags and lengths, but not quality, so it may hold few failures. To "
            "find more, run the judge on these outputs first, and draw with --by JUDGE."
        )
    elif sample and signal:
        values = dict(zip((case.id for case in cases), signal, strict=True))
        if warning := one_sided(str(by), (values[case.id] for case in sample)):
            draft.tally.warnings.append(warning)
    return draft.save()


@dataclass(frozen=True)
class _Request:
    sampling: Sampling
    by: str | None
    cases: list[Case]
    signal: list[str]
    where: str
    ids_are_derived: bool


@dataclass(frozen=True)
class _Drawing:
    """Decides whether a request repeats a draw, enlarges one or starts one, and does that."""

    draft: Draft
    request: _Request
    size: int
    seed: int

    def carry_out(self) -> list[Case]:
        """Returns the cases that were drawn just now."""
        origin, tally = Origin.of(self.draft), self.draft.tally
        known = [each for each in origin.draws if each.outputs_hash] or self._unrecorded(origin)
        related = list(filter(self._is_from_these_outputs, known))
        if self._may_start_over(related):
            self.draft.remove_cases(set(related[0].cases))
            tally.notes.append("Nobody had labelled the earlier draw, so this one takes its place.")
            return self._start(related)
        # Running a command again must not bring back a draw that a later one replaced.
        replaced = [
            each
            for each in recorded_draws(self.draft)
            if any(each.id in later.replaces for later in related)
            and self.draft.by_id.keys() >= set(each.cases)
        ]
        alike = [each for each in (*related, *replaced) if each.by == self.request.by]
        if any(self.size <= each.sizes.get(self.seed, 0) for each in alike):
            tally.notes.append("The set holds this draw already. For more cases, raise --size.")
            if origin.weights_unknown:
                tally.warnings.append(f"It has no weights. {origin.weights_unknown}")
            elif not all(map(self._reads_the_same, alike)):
                tally.warnings.append(f"The file or its columns have changed since. {_ANEW}")
            return []
        for earlier in related:
            if origin.weights_unknown or earlier.by != self.request.by:
                continue
            if (left := self._left_of(earlier)) is not None:
                return self._extend(earlier, left, self.size - earlier.sizes.get(self.seed, 0))
            if self.seed in earlier.sizes:
                raise InputError(
                    f"{self.request.where}: its outputs or their scores have changed since the "
                    f"draw, which therefore cannot be enlarged. {_ANEW}"
                )
        return self._start(related)

    def _start(self, replaced: Sequence[Draw]) -> list[Case]:
        request, draft = self.request, self.draft
        strata = self._strata(len(request.cases), self.size)
        hashed = outputs_hash(case.texts for case in request.cases)
        replaces = sorted(name for each in replaced for name in (each.id, *each.replaces))
        empty = Draw(
            id=digest(hashed, request.by, self.seed, replaces),
            source=request.sampling.source,
            outputs_hash=hashed,
            by=request.by,
            sizes={},
            replaces=tuple(replaces),
            strata=[Stratum(name=name, outputs=len(s), cases=[]) for name, s in strata.items()],
        )
        kept = [each for each in Origin.of(draft).draws if each.id not in replaces]
        sample = self._extend(empty, strata, self.size)
        weighted = len(sample) + sum(len(each.cases) for each in kept)
        if (others := len(draft.cases) - weighted) > 0:
            draft.tally.warnings.append(
                "The figures will rest on the drawn cases. The set keeps its "
                f"{count(others, 'other case')}, which can still show a blind spot."
            )
        return sample

    def _extend(self, earlier: Draw, left: Mapping[str, list[Case]], more: int) -> list[Case]:
        """Draw from what is left of each stratum, which keeps the chances within it equal."""
        request, draft = self.request, self.draft
        chance = random.Random(f"{self.seed}/{len(earlier.cases)}")
        added = stratifying.allocate(
            {stratum.name: stratum.outputs for stratum in earlier.strata},
            {stratum.name: len(stratum.cases) for stratum in earlier.strata},
            more,
        )
        drawn = [
            (name, case)
            for name, cases in left.items()
            for case in systematic(cases, added[name], chance, by_length=True)
        ]
        # The order of choosing follows quality, which raters must not be able to tell.
        chance.shuffle(drawn)
        sample = [case for _, case in drawn]
        match_by_texts = request.ids_are_derived and not earlier.cases
        in_set = draft.add_cases(sample, request.where, ids_are_derived=match_by_texts)
        ids = {stratum.name: list(stratum.cases) for stratum in earlier.strata}
        for (name, _), case in zip(drawn, in_set, strict=True):
            ids[name].append(case.id)
        strata = [each.model_copy(update={"cases": ids[each.name]}) for each in earlier.strata]
        changes = {
            "sizes": earlier.sizes | {self.seed: self.size},
            "strata": strata,
            "outputs_hash": self._hash(earlier.outputs),
        }
        record = earlier.model_copy(update=changes)
        totals = {"population": record.outputs, "size": len(record.cases)}
        draft.record_draw(record, request.sampling.model_copy(update=totals))
        if len(sample) < more:
            draft.tally.warnings.append(f"The file has only {count(len(sample), 'case')} to draw.")
        if earlier.outputs < len(request.cases):
            draft.tally.warnings.append(f"Rows added since the first draw are left out. {_ANEW}")
        return sample

    def _left_of(self, earlier: Draw) -> dict[str, list[Case]] | None:
        """The outputs of each stratum that were not drawn, unless the strata have changed."""
        if earlier.outputs_hash not in (None, self._hash(earlier.outputs)):
            return None
        strata = self._strata(earlier.outputs, next(iter(earlier.sizes.values())))
        if {name: len(cases) for name, cases in strata.items()} != {
            stratum.name: stratum.outputs for stratum in earlier.strata
        }:
            return None
        left = {}
        for stratum in earlier.strata:
            by_texts: dict[str, list[Case]] = defaultdict(list)
            # Of several copies, the one with the drawn id comes last, and so is taken out first.
            for case in sorted(strata[stratum.name], key=lambda case: case.id in self.draft.by_id):
                by_texts[case.digest].append(case)
            for drawn in filter(None, map(self.draft.by_id.get, stratum.cases)):
                if not by_texts[drawn.digest]:
                    return None
                by_texts[drawn.digest].pop()
            left[stratum.name] = [case for copies in by_texts.values() for case in copies]
        return left

    def _strata(self, rows: int, size: int) -> dict[str, list[Case]]:
        most = size // stratifying.MIN_PER_STRATUM
        return stratifying.stratify(self.request.cases[:rows], self.request.signal[:rows], most)

    def _hash(self, rows: int) -> str:
        return outputs_hash(case.texts for case in self.request.cases[:rows])

    def _reads_the_same(self, earlier: Draw) -> bool:
        return earlier.outputs_hash in (None, self._hash(len(self.request.cases)))

    def _is_from_these_outputs(self, earlier: Draw) -> bool:
        """Goes by the outputs alone, so that it holds after a row or a mapping was added."""
        outputs = {case.output for case in self.request.cases}
        drawn = list(filter(None, map(self.draft.by_id.get, earlier.cases)))
        return sum(case.output in outputs for case in drawn) > len(drawn) / 2

    def _may_start_over(self, related: Sequence[Draw]) -> bool:
        """Until someone labels, a draw can be put right with another `by` or other columns."""
        if len(related) != 1 or self.seed not in related[0].sizes or self.draft.raters():
            return False
        texts = {case.digest for case in self.request.cases}
        drawn = filter(None, map(self.draft.by_id.get, related[0].cases))
        return related[0].by != self.request.by or not any(c.digest in texts for c in drawn)

    def _unrecorded(self, origin: Origin) -> list[Draw]:
        """What golden.toml tells of a draw by an earlier release."""
        sampling = self.draft.settings.sampling
        if origin.unrecorded is None or not self.draft.cases:
            return []
        whole = Stratum(name="all", outputs=origin.unrecorded, cases=list(self.draft.by_id))
        same_method = sampling.method == self.request.sampling.method
        return [
            Draw(
                id=digest(whole.cases),
                source=sampling.source,
                by=self.request.by if same_method else None,
                sizes={sampling.seed or 0: sampling.size or len(whole.cases)},
                strata=[whole],
            )
        ]


_ANEW = "Another --seed draws afresh from the file as it is now, and keeps the labels that match."
