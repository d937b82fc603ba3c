"""Calibrating a set that is edited, and that several judges and clones share."""

import subprocess

import pytest

import judgekit as jk
from tests.judges import calibrated, edit, labelled_set, replies, scripted, truth, wrong_on
from tests.support import make_set


def labelled_in_the_labeller(cases):
    golden = make_set(cases)
    for case in golden.cases:
        golden.add_label(case.id, "quality", truth(case.output), rater="ana")
    return golden


def reworded(golden, new):
    edit(golden.path / "golden.toml", "The reply is right.", new)
    return golden.reload()


def test_stale_labels_are_called_stale():
    golden = reworded(labelled_in_the_labeller(replies(3, 2)), "The reply is in French.")
    with pytest.raises(jk.InputError, match="made 5 labels stale"):
        jk.certify(golden, scripted({}))
    rules = {finding.rule for finding in jk.lint(golden).findings}
    assert ("stale-labels" in rules, "no-human-labels" in rules) == (True, False)
    golden.add_label("c0", "quality", "fail", rater="ana")
    assert "made 4 labels stale" in str(jk.certify(golden, scripted({})))


@pytest.mark.parametrize("wording", ["The reply  is right. ", "The reply is right!"])
def test_a_rewording_that_keeps_the_labels_does_not_hide_a_changed_one(wording):
    golden = labelled_in_the_labeller(cases := replies(3, 2))
    calibrated(golden, judge := wrong_on(cases, {"c4"}))
    reworded(golden, wording).keep_labels()
    edit(golden.labels_file("ana"), '"fail"', '"pass"')
    assert calibrated(golden, judge)["quality"].changed_after_verdict == 1


def test_a_calibration_counts_only_its_own_judges_causes():
    golden = labelled_set(cases := replies(3, 2))
    golden.diagnose("c4", "quality", "judge_wrong", judge="one")
    found = [calibrated(golden, wrong_on(cases, {"c4"}, name)) for name in ("one", "other")]
    assert [each["quality"].causes().total() for each in found] == [1, 0]


def test_two_clones_that_calibrate_different_judges_merge():
    def git(*words):
        person = ("-c", "user.name=Ana", "-c", "user.email=ana@example.org")
        subprocess.run(["git", *person, *words], check=True, capture_output=True)

    golden = labelled_set(cases := replies(3, 2))
    git("init", "-b", "start")
    git("add", "golden")
    git("commit", "-m", "Start")
    for name in ("earlier", "later"):
        git("switch", "-c", name, "start")
        jk.certify(golden, wrong_on(cases, {"c4"}, name, prompt=name))
        git("add", "golden")
        git("commit", "-m", name)
    git("merge", "earlier")
    assert list(jk.history(golden)["judge"]) == ["earlier", "later"]
