import json

import pandas as pd
import pytest

import judgekit as jk
from judgekit.golden.golden_set import stale_notice
from tests.judges import edit
from tests.support import make_set, write_lines

CASES = [{"id": name, "output": f"Reply {name}"} for name in "abc"]
PLAIN = "Each claim in the reply is backed by the ticket history, the account facts or the policy."
WRAPPED = PLAIN.replace("history, ", "history,\n") + "\n"
RAGGED = PLAIN.replace(" the ", "\n\t the  ")


def rubric(definition, wrong="It is wrong.", worst="fail"):
    return (
        f"[criteria.quality]\ndefinition = {json.dumps(definition)}\n[criteria.quality.levels]\n"
        f'{worst} = {json.dumps(wrong)}\npass = "It is right."\n'
    )


def reword(*texts, **options):
    return make_set(CASES, rubric=rubric(*texts, **options))


def label(golden, cases="abc"):
    for case in cases:
        golden.add_label(case, "quality", "fail", rater="first")
    return golden


def as_released(golden):
    """Labels with the hash of the exact wording, and nothing in the ledger."""
    rows = [{**golden.stamp(c, "quality"), "time": None, "level": "fail"} for c in "abc"]
    write_lines(golden.labels_file("first"), rows)


def counted(golden):
    return "".join(golden.consensus()["quality"])


@pytest.mark.parametrize("before", [PLAIN, WRAPPED, RAGGED])
@pytest.mark.parametrize("after", [PLAIN, PLAIN + " ", RAGGED + "\n"])
def test_white_space_changes_no_label_decision_or_cause(before, after):
    first = label(reword(before, "It  is\nwrong. "))
    first.decide("a", "quality", "pass", reason="It is right.")
    first.diagnose("b", "quality", "judge_wrong")
    golden = reword(after)
    assert [each.level for each in golden.consensus()["quality"].values()] == [
        "pass",
        "fail",
        "fail",
    ]
    assert (list(golden.diagnoses()), stale_notice(golden)) == ([("b", "quality")], None)
    assert counted(reword(after.replace("backed", "back ed"))) == ""


def test_reading_writes_nothing_and_the_next_write_ties_old_labels_to_their_wording():
    golden = reword(RAGGED)
    as_released(golden)
    assert counted(golden) == "abc"
    assert sorted(path.name for path in golden.path.iterdir()) == [
        "cases.jsonl",
        "golden.toml",
        "labels",
    ]
    label(golden, "a")
    assert counted(reword(PLAIN)) == "abc"


@pytest.mark.slow
def test_labels_from_under_a_placeholder_go_stale_once_a_calibration_has_used_them():
    frame = pd.DataFrame(CASES).assign(verdict=["pass", "fail", "pass"])
    jk.import_cases(frame, reword("TODO").path, labels={"quality": "verdict"})
    golden = reword(PLAIN)
    assert counted(golden) == "abc"
    jk.certify(golden, jk.Judge.from_function(lambda *_: "pass"), progress=False)
    assert counted(reword("The reply is in French.")) == ""


def test_the_owner_keeps_labels_over_a_typo_and_not_over_an_earlier_edit(cli):
    label(reword("The reply is in French."), "a")
    label(reword("The reply is rihgt."), "bc")
    golden = reword("The reply is right.")
    assert all(fact in stale_notice(golden) for fact in ("quality", "3", "first", "keep_labels"))
    kept = cli("keep-labels", golden.path, "--by", "owner")
    assert ("Kept 2 labels" in kept.out, "--all-wordings" in kept.out) == (True, True)
    assert (golden.keep_labels(), counted(golden)) == (0, "bc")

    golden = reword("The reply is right!")
    assert (counted(golden), golden.keep_labels("quality"), counted(golden)) == ("", 2, "bc")
    assert cli("keep-labels", golden.path, "--all-wordings", "--json").json == {
        "kept": 1,
        "stale": 0,
    }


def test_labels_are_not_kept_on_an_edited_case_or_a_renamed_level():
    label(reword(PLAIN))
    golden = reword(PLAIN, worst="bad")
    with pytest.raises(jk.InputError, match="renamed: 'fail' is not a level"):
        golden.keep_labels()
    assert counted(golden) == ""
    golden = reword(PLAIN + "!")
    edit(golden.path / "cases.jsonl", "Reply a", "Another reply")
    assert (golden.reload().keep_labels(), counted(golden)) == (2, "bc")
    assert "keep_labels" not in stale_notice(golden)


def test_importing_stale_labels_again_says_that_they_are_stale():
    frame = pd.DataFrame(CASES).assign(verdict="pass")
    jk.import_cases(frame, reword(PLAIN).path, labels={"quality": "verdict"})
    golden = reword("The reply is in French.")
    again = jk.import_cases(frame, golden.path, labels={"quality": "verdict"})
    assert (again.labels_added, again.labels_known, again.labels_stale) == (0, 0, 3)
    assert "keep_labels" in again.warnings[0]
    assert counted(golden) == ""


def test_a_sheet_outlasts_white_space():
    from openpyxl import load_workbook

    path = jk.write_sheet(reword(RAGGED), "sheet.xlsx", rater="first")
    book = load_workbook(path)
    book["Labels"]["C2"] = "pass"
    book.save(path)
    assert jk.read_sheet(reword(PLAIN), path).labels_added == 1
