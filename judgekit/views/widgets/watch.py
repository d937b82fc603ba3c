"""Keeping up with changes made elsewhere, without reading a set's files at every key."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.labels import Cause, Key
from judgekit.golden.wordings import SameWording

# What raters read, and which earlier wordings of it still count.
WORDING = ("golden.toml", "cases.jsonl", f"ledger/{SameWording.kind}/*.json")


class Watch:
    """The files of a folder that match some patterns, known by their size and time of change."""

    def __init__(self, folder: Path, *patterns: str) -> None:
        self._folder, self._patterns = folder, patterns
        self._known: dict[Path, tuple[int, int]] | None = None

    @contextmanager
    def reading(self) -> Iterator[bool]:
        """Yields whether the files changed since they were last read without an error."""
        state = self._state()
        yield state != self._known
        self._known = state

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Changes made in this block are the widget's own, and need not be read back."""
        was_known = self._state() == self._known
        yield
        if was_known:
            self._known = self._state()

    def _state(self) -> dict[Path, tuple[int, int]]:
        state = {}
        for path in (path for pattern in self._patterns for path in self._folder.glob(pattern)):
            # An editor or git may be replacing the file at this moment.
            with suppress(FileNotFoundError):
                status = path.stat()
                state[path] = status.st_size, status.st_mtime_ns
        return state


class LiveSet:
    """A set's consensus and one judge's causes, read again only after a change elsewhere."""

    def __init__(self, golden: GoldenSet, judge: str | None = None) -> None:
        self.golden, self._judge = golden, judge
        self._wording = Watch(golden.path, *WORDING)
        self._labels = Watch(golden.path, "labels/*.jsonl")
        self._findings = Watch(golden.path, "settled.jsonl", "diagnoses.jsonl")

    def refresh(self) -> bool:
        """Read what was changed elsewhere, and say whether anything was."""
        with (
            self._wording.reading() as reworded,
            self._labels.reading() as relabelled,
            self._findings.reading() as found,
        ):
            if changed := reworded or relabelled or found:
                golden = copy.copy(self.golden).reload() if reworded else self.golden
                self.by_key = {
                    (case, criterion): consensus
                    for criterion, cases in golden.consensus().items()
                    for case, consensus in cases.items()
                }
                self.golden, self.diagnoses = golden, golden.diagnoses(self._judge)
        return changed

    def decide(self, key: Key, level: str, **details: Any) -> None:
        with self._findings.writing():
            decision = self.golden.decide(*key, level, **details)
        before = self.by_key[key]
        superseded = [*before.superseded, *([("", before.decision)] if before.decision else [])]
        after = replace(before, decision=decision, level=decision.level, superseded=superseded)
        first = after.first_label()
        self.by_key[key] = after.since(first) if first else after

    def diagnose(self, key: Key, cause: Cause, **details: Any) -> None:
        with self._findings.writing():
            self.diagnoses[key] = self.golden.diagnose(*key, cause, judge=self._judge, **details)
