"""From outputs to a rubric: read and note, group the notes into kinds, count them, word one."""

import copy
import getpass
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from judgekit import workspace
from judgekit.cases import Case
from judgekit.conversations.judged import Scope, judged_words
from judgekit.display import count, share
from judgekit.errors import InputError, choices
from judgekit.files import PathLike, validate
from judgekit.golden.changes import set_criterion
from judgekit.golden.folder import Columns
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.notes import NOTE_FILES, Note, Notes
from judgekit.importing.drawing import random_sample
from judgekit.pipeline.lint import wording_findings
from judgekit.rubric import PLACEHOLDER, Criterion
from judgekit.stats.intervals import Estimate, proportion, wilson
from judgekit.tables.table import TableSource
from judgekit.views.widgets.panel import Watch

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_KIND_CHARACTERS = 80
# Notes are offered together from this cosine similarity up.
SIMILAR = 0.16
# Reading may stop once so many outputs in a row showed no new kind, and at most this share of all
# outputs can be of kinds not seen yet.
QUIET_OUTPUTS, MAX_UNSEEN = 20, 0.1


def review(
    source: TableSource,
    set_path: PathLike,
    *,
    rater: str | None = None,
    size: int = 100,
    seed: int = 0,
    name: str | None = None,
    columns: Columns | None = None,
    encoding: str | None = None,
) -> "Review":
    """Read a random sample of outputs before there is a rubric, and make criteria of what is wrong.

    As a cell's last line, the result shows a widget that starts where this rater left off.

    Args:
        source: A file or a DataFrame of outputs.
        set_path: The set's folder. If there is none, a set with no criterion is made.
        rater: Whose notes these are. By default, your login name.
        size: How many outputs the sample holds. You may stop reading at any point.
        seed: The same seed gives the same outputs.
        name: A sample corrects an earlier one of the same name. By default, the file's name.
        columns: Where a case's fields are, such as {"output": "reply"}. The set remembers them.
        encoding: The file's encoding, if it is not UTF-8.
    """
    rater = workspace.file_name(getpass.getuser() if rater is None else rater, "rater")
    golden, sample = random_sample(
        source,
        set_path,
        size=size,
        owner=rater,
        seed=seed,
        name=name,
        columns=columns,
        encoding=encoding,
    )
    return Review(golden, sample, rater)


class ReadingOutlook(NamedTuple):
    """Whether to read on. `unseen` is the share of all outputs that are of kinds not seen yet."""

    read: int
    not_fine: int
    ungrouped: int
    since_new_kind: int
    unseen: Estimate | None

    @property
    def is_enough(self) -> bool:
        is_quiet = not self.ungrouped and self.since_new_kind >= QUIET_OUTPUTS
        return is_quiet and self.unseen is not None and self.unseen.high <= MAX_UNSEEN

    def __str__(self) -> str:
        if self.unseen is None:
            return "Nothing has been read yet."
        if self.ungrouped:
            return f"Group the {count(self.ungrouped, 'note')} left, to see if any is a new kind."
        since, most = self.since_new_kind, share(self.unseen.high)
        unseen = f"kinds not seen yet could affect up to {most} of all outputs"
        if self.read < QUIET_OUTPUTS:
            return f"Read on. Too few are read to tell, and {unseen}."
        if self.not_fine and since < QUIET_OUTPUTS:
            last = f"output {self.read - since} of {self.read}"
            return f"Read on. New kinds still turn up, the last at {last}, and {unseen}."
        quiet = f"The last {count(since, 'output')} showed no new kind"
        if self.is_enough:
            return f"You can stop reading. {quiet}, and {unseen}."
        return f"Read on. {quiet}, but {unseen}."


class Review:
    """One rater's review of a sample. Each step of the widget is also a method.

    Attributes:
        golden: The set that holds the sample, the notes and the criteria made from them.
        rater: Whose notes are written. Kinds are shared by all who review the set.
        cases: The sample, in the random order in which it is read.
    """

    def __init__(self, golden: GoldenSet, sample: Sequence[str], rater: str) -> None:
        self.golden, self.rater, self._sample = golden, rater, list(sample)
        self._files = Watch(golden.path, "golden.toml", "cases.jsonl", *NOTE_FILES)
        self._refresh()

    def __repr__(self) -> str:
        return f"<Review: {len(self._read())} of {len(self.cases)} read in {self.golden.name}>"

    def _repr_mimebundle_(self, **options: Any) -> Any:
        from judgekit.views.widgets.reviewer import Reviewer

        return Reviewer(self)._repr_mimebundle_(**options)

    def mark(self, case: str, *, fine: bool | None, note: str = "") -> None:
        """Mark an output as fine or not, and note what is wrong. This is no label.

        Args:
            case: The case's id.
            fine: Whether nothing is wrong with it. None takes the mark back.
            note: What is wrong, in free words.
        """
        self._refresh()
        marked, before = self.golden.case(case), self.own_note(case)
        after = fine, note.strip(), marked.digest
        if not before or (before.fine, before.note, before.case_hash) != after:
            with self._files.writing():
                self._notes.add(marked, self.rater, fine, note.strip())

    def own_note(self, case: str) -> Note | None:
        """This rater's latest mark and note on the id `case`."""
        return self._notes.note(case, self.rater)

    def notes(self) -> pd.DataFrame:
        """A row for each output and rater, in the order of reading."""
        self._refresh()
        rows = [
            (case, rater, note.fine, note.note, self._notes.kind(case) or "", self._output(case))
            for case, notes in self._notes.by_case.items()
            if case in self.golden.by_id
            for rater, note in notes.items()
        ]
        return pd.DataFrame(rows, columns=["case", "rater", "fine", "note", "kind", "output"])

    def faults(self) -> dict[str | None, dict[str, str]]:
        """By kind and then by case id, what was noted as wrong. None holds the ungrouped notes."""
        self._refresh()
        found: dict[str | None, dict[str, str]] = {None: {}}
        for case in self._notes.by_case:
            if texts := [note.note for note in self._marks(case) if not note.fine]:
                text = "\n".join(dict.fromkeys(filter(None, texts)))
                found.setdefault(self._notes.kind(case), {})[case] = text
        return found

    def similar(self) -> list[list[str]]:
        """The ungrouped notes' case ids, in groups that are worded alike, the largest first."""
        notes = self.faults()[None]
        groups = defaultdict(list)
        for case, cluster in zip(notes, _clusters(list(notes.values())), strict=True):
            groups[cluster].append(case)
        return sorted(groups.values(), key=len, reverse=True)

    def group(self, cases: str | Iterable[str], kind: str | None) -> None:
        """Put outputs that are not fine in a kind, new or not. Moving a part of a kind splits it.

        Args:
            cases: Their ids.
            kind: Its name, which becomes each case's `failure`. None takes them out of their kind.
        """
        cases, faults = [cases] if isinstance(cases, str) else list(cases), self.faults()
        for case in cases:
            if not any(self.golden.case(case).id in notes for notes in faults.values()):
                raise InputError(f"Case {case!r} is not marked as not fine, so it has no kind.")
        kind = None if kind is None else _kind_name(kind, filter(None, faults))
        self._group([case for case in cases if self._notes.kind(case) != kind], kind)

    def rename(self, kind: str, name: str) -> None:
        """Give a kind another name. If a kind of that name exists, the two are merged.

        Args:
            kind: Its name so far.
            name: Its new name.
        """
        cases = self._notes_of(kind)
        name = _kind_name(name, (other for other in self.faults() if other and other != kind))
        criterion = self.criterion(name) or self.criterion(kind)
        self._group(list(cases), name, criterion.name if criterion else None)

    def kinds(self) -> pd.DataFrame:
        """A row for each kind among the outputs read, the most frequent first.

        `share` has a 95% interval from `low` to `high`, and `first_seen` is how many outputs had
        been read by then. `criterion` and lint's `advice` are blank where there is none.
        """
        self._refresh()
        read, rows = self._read(), []
        kinds, groups = [self._notes.kind(c.id) for c in read], [case.cluster for case in read]
        for name, cases in Counter(filter(None, kinds)).most_common():
            estimate = proportion([kind == name for kind in kinds], groups=groups) or ()
            made = criterion.name if (criterion := self.criterion(name)) else ""
            rows.append((name, cases, *estimate, kinds.index(name) + 1, made, lint_advice(name)))
        header = ["kind", "cases", "share", "low", "high", "first_seen", "criterion", "advice"]
        return pd.DataFrame(rows, columns=header)

    def outlook(self) -> ReadingOutlook:
        """Whether new kinds are still turning up. Print it for a sentence."""
        kinds, read, faults = self.kinds(), self._read(), self.faults()
        ungrouped = sum(case.id in faults[None] for case in read)
        return ReadingOutlook(
            read=len(read),
            not_fine=ungrouped + sum(kinds.cases),
            ungrouped=ungrouped,
            since_new_kind=len(read) - max(kinds.first_seen, default=0),
            # Good and Turing: kinds not seen yet are about as common as those seen only once.
            unseen=wilson(ungrouped + sum(kinds.cases == 1), len(read)),
        )

    def plot(self) -> "Axes":
        """Chart how often each kind occurs, and when each turned up. Returns the first axes."""
        from judgekit.views.plots import plot_kinds

        outlook = self.outlook()
        return plot_kinds(self.kinds(), outlook.read, str(outlook))

    def criterion(self, kind: str) -> Criterion | None:
        """The criterion that was made from `kind`, while golden.toml has it."""
        return self.golden.rubric.criteria.get(self._notes.criteria.get(kind, ""))

    def add_criterion(
        self,
        kind: str,
        *,
        name: str,
        definition: str,
        passes: str,
        fails: str,
        judges: Scope = "last_reply",
    ) -> Criterion:
        """Write a pass or fail criterion for a kind into golden.toml, in place of any of that name.

        Args:
            kind: The kind of failure that it is to catch.
            name: What the set calls the criterion, such as "grounded".
            definition: What is being judged, in a sentence.
            passes: What an output that passes is like.
            fails: What one that fails is like.
            judges: In a conversation, the "last_reply" or the whole "conversation".
        """
        self._notes_of(kind)
        name = "_".join(name.split())
        known = self.golden.rubric.criteria.get(name)
        fields = {"name": name, "definition": definition.strip(), "judges": judges, "pass": "pass"}
        levels = {"fail": fails.strip(), "pass": passes.strip()}
        rest = {"levels": levels, "excludes": known and known.excludes}
        criterion = validate(Criterion, fields | rest, f"criteria.{name}")
        if criterion.unwritten:
            raise InputError(f"criteria.{name} still says {PLACEHOLDER}. Word it first.")
        set_criterion(self.golden, criterion)
        if self._notes.criteria.get(kind) != name:
            self._group([], kind, name)
        return criterion

    def _refresh(self) -> None:
        with self._files.reading() as changed:
            if changed:
                golden, notes = copy.copy(self.golden).reload(), Notes(self.golden.path)
                self.golden, self._notes = golden, notes
                self.cases = [golden.by_id[id_] for id_ in self._sample if id_ in golden.by_id]

    def _marks(self, case: str) -> list[Note]:
        """The marks that were given to the case as it reads now."""
        now, notes = self.golden.by_id.get(case), self._notes.by_case[case].values()
        return [n for n in notes if now and n.fine is not None and n.case_hash == now.digest]

    def _read(self) -> list[Case]:
        """Only the sample's own cases, since the set's others may not be random."""
        sample = {case.id: case for case in self.cases}
        return [sample[id_] for id_ in self._notes.by_case if id_ in sample and self._marks(id_)]

    def _output(self, case: str) -> str:
        return judged_words(self.golden.case(case).texts, "last_reply")

    def _notes_of(self, kind: str) -> dict[str, str]:
        faults = self.faults()
        if kind not in faults:
            raise InputError(f"{kind!r} is not a kind. {choices(kind, filter(None, faults))}")
        return faults[kind]

    def _group(self, cases: list[str], kind: str | None, criterion: str | None = None) -> None:
        if cases or criterion:
            self._notes.group(cases, kind, self.rater, criterion)
            self._refresh()


def lint_advice(*texts: str) -> str:
    """What lint says of a kind's name or a definition, such as that code could check it."""
    found = {each.rule: each for text in texts for each in wording_findings("", text)}
    return " ".join(f"{each.problem} {each.remedy}" for each in found.values())


def _kind_name(typed: str, known: Iterable[str]) -> str:
    """A known kind's name in any letter case is that kind."""
    name = " ".join(unicodedata.normalize("NFC", typed).split())
    if not 0 < len(name) <= MAX_KIND_CHARACTERS:
        raise InputError(f"Give the kind a name of at most {MAX_KIND_CHARACTERS} characters.")
    return next((each for each in known if each.casefold() == name.casefold()), name)


def _clusters(notes: list[str]) -> list[int]:
    """Goes by runs of letters rather than by words, so that it needs to know no language."""
    if sum(map(bool, notes)) < 2:
        return list(range(len(notes)))
    from sklearn.cluster import AgglomerativeClustering
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.metrics.pairwise import cosine_distances

    letters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 3), sublinear_tf=True)
    distances = cosine_distances(letters.fit_transform(notes))
    clustering = AgglomerativeClustering(
        None, metric="precomputed", linkage="average", distance_threshold=1 - SIMILAR
    )
    return list(clustering.fit_predict(distances))
