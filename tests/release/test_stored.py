"""What users stored with a release opens whole, and what they wrote for it still runs."""

import json
from pathlib import Path

import pytest

import judgekit as jk
from tests.judges import labelled_set, replies, scripted
from tests.pages import text_of
from tests.release.facts import (
    AREAS,
    HERE,
    WORKSPACES,
    certified,
    figures,
    interface,
    open_both,
    released,
)

# Each has its upgrade step in the changelog, under these words.
REMOVED = {
    "draw(method=)": "`method=`",
    "judgekit draw --method": "`--method`",
}
CORRECTED_FIGURES = {
    "workspace": {
        # Its cuts were chosen on the other 45 cases.
        "curated/tuned": {"kappa": 1, "confusion": [[4, 0], [0, 11]]}
    },
    "workspace-2": {
        # One label was changed to agree with the verdict.
        "edited/outside": {"kappa": 0.923077, "confusion": [[9, 1], [0, 20]]}
    },
}


@pytest.mark.parametrize("area", AREAS)
@pytest.mark.parametrize("name", WORKSPACES)
def test_a_workspace_holds_what_the_release_found_in_it(name, area, tmp_path):
    recorded = json.loads((HERE / f"recorded/{name}.json").read_bytes())[area.__name__]
    recorded |= CORRECTED_FIGURES[name] if area is figures else {}
    with released(name, tmp_path):
        assert dict(area()) == recorded


@pytest.mark.parametrize("name", WORKSPACES)
def test_reading_a_workspace_writes_nothing(name, tmp_path):
    def files():
        found = (path for path in Path("golden").rglob("*") if "__pycache__" not in path.parts)
        return {path: path.read_bytes() for path in found if path.is_file()}

    with released(name, tmp_path):
        before = files()
        for golden, judge in map(open_both, certified()):
            golden.consensus()
            jk.check_certificate(golden, judge)
            jk.history(golden)
            jk.lint(golden)
        assert files() == before


def test_every_released_name_and_flag_is_there_or_has_an_upgrade_step():
    gone = set((HERE / "recorded/interface.txt").read_text().splitlines()) - set(interface())
    assert gone == set(REMOVED)
    assert all(words in text_of("CHANGELOG.md") for words in REMOVED.values())


def test_a_stored_column_called_error_is_kept_and_is_no_crash():
    golden = labelled_set(replies(2, 1, error="E404"))
    assert golden.cases[0].model_dump()["error_note"] == "E404"
    assert scripted({}).run(golden.rubric, golden.cases).unscored == 0
