"""What is known against a judge also holds against the judges that are made from it."""

import pandas as pd
import pytest

import judgekit as jk
from tests.judges import (
    as_cases,
    edit,
    labelled_set,
    replies,
    truth,
)
from tests.support import PASS_FAIL

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::judgekit.JudgekitWarning")]

PROBES = '[probes]\nplacebo = "{{output}} ok"\npadded = "{{output}} and so on"\n'
RIGHT = "' is good' in case.output"
# Each is when a judge passes a case.
LENIENT = f"{RIGHT} or 'so on' in case.output"
WEAK = f"({RIGHT}) != (int(case.output.split('Reply ')[1].split()[0].lstrip('cnovel')) % 4 == 0)"


def judge_file(golden, name, passes=RIGHT, extra=""):
    folder = golden.path / "judges"
    folder.mkdir(exist_ok=True)
    source = f"def judge(case, criterion):\n    return 'pass' if {passes} else 'fail'\n"
    (folder / f"{name}.py").write_text(source)
    (folder / f"{name}.toml").write_text(f'model = "python/{name}.py:judge"\n{extra}\n')
    return jk.Judge.open(name, within=golden.path)


def suspend(golden, judge):
    check = jk.spot_check(golden, judge, as_cases(replies(0, 20, prefix="novel")))
    for case in check.sample.cases:
        for criterion in golden.rubric.criteria:
            check.sample.add_label(case.id, criterion, "fail", rater="first")
    assert check.reveal().alarms.raised


def causes(golden, judge):
    return jk.check_certificate(golden.reload(), judge).codes()


@pytest.fixture
def golden():
    return labelled_set(replies(40, 40), rubric=PASS_FAIL + PROBES)


@pytest.fixture
def member(golden):
    return judge_file(golden, "member", f"{RIGHT} or 'novel' in case.output")


@pytest.fixture(params=["juror", "refitted", "first", "second"])
def whole(request, golden, member):
    """A certified judge that reads `member`, and gives its verdicts."""
    if request.param == "juror":
        judge = jk.tune(golden, judge_file(golden, "weak", WEAK), jury=[member]).judge
    elif request.param == "refitted":
        fit = {"weights": {"self.level": 1}, "cuts": [0.5]}
        judge = member.edited(criterion="quality", fit=fit).save("whole")
    elif request.param == "first":
        judge_file(golden, "strong")
        judge = member.edited(escalate_to="strong").save("whole")
    else:
        judge = judge_file(
            golden, "whole", "False", 'escalate_to = "member"\nunsure_levels = "fail"'
        )
    jk.certify(golden, judge)
    assert causes(golden, judge) == []
    return judge


@pytest.mark.parametrize("passes", [LENIENT, RIGHT])
def test_a_jury_is_probed_as_a_whole(golden, passes):
    juror = judge_file(golden, "member", passes)
    tuned = jk.tune(golden, judge_file(golden, "weak", WEAK), jury=[juror]).judge
    jk.certify(golden, tuned)
    assert causes(golden, tuned)[:1] == (["proven_bias"] if passes == LENIENT else [])


def test_a_members_suspension_holds_until_the_whole_meets_the_checked_cases(golden, member, whole):
    jk.certify(golden, member)
    suspend(golden, member)
    jk.certify(golden, member)
    assert causes(golden, whole) == ["suspended"]
    assert jk.certify(golden.reload(), whole)["quality"].agreement.n == 100
    assert causes(golden, whole) == ["low_grade"]


def test_tune_waits_until_a_suspended_judge_or_juror_is_calibrated(golden, member):
    jk.certify(golden, member)
    suspend(golden, member)
    strong = judge_file(golden, "strong")
    for judge, juror in ((member, strong), (strong, member)):
        with pytest.raises(jk.CertificateError, match=r"^member .*jk\.certify"):
            jk.tune(golden, judge, jury=[juror])
    jk.certify(golden, member)
    tuned = jk.tune(golden.reload(), member, jury=[strong]).judge
    assert jk.certify(golden.reload(), tuned)["quality"].agreement.n == 100
    assert causes(golden, tuned) == []


def test_a_criterion_without_a_fit_keeps_its_fingerprint():
    golden = labelled_set(replies(40, 40), rubric=PASS_FAIL + PASS_FAIL.replace("quality", "tone"))
    for case in golden.cases:
        golden.add_label(case.id, "tone", truth(case.output), rater="first")
    judge = judge_file(golden, "judge", f"(({RIGHT}) if criterion.name == 'tone' else {WEAK})")
    tuned = jk.tune(golden, judge, jury=[judge_file(golden, "strong")]).judge
    before, after = (each.card(golden.rubric).criteria for each in (judge, tuned))
    assert (before["tone"], "fit" in after["quality"].parts) == (after["tone"], True)


def test_a_jury_that_cannot_be_probed_keeps_its_members_bias(golden, workspace):
    member = judge_file(golden, "member", LENIENT)
    (workspace / "prompt.txt").write_text("Rate it.")
    rows = pd.DataFrame(replies(40, 40)).assign(score="pass")
    options = {"judge_prompt": "prompt.txt", "judge_model": "m-1", "scores": {"quality": "score"}}
    jk.import_cases(rows, golden.path, judge="theirs", **options)
    jk.probe(golden, member)
    tuned = jk.tune(golden, jk.Judge.open("theirs", within=golden.path), jury=[member]).judge
    jk.certify(golden, tuned)
    assert "proven_bias" in causes(golden, tuned)
    edit(golden.path / "golden.toml", "[probes]", '[bars]\nwaive_bias = ["length"]\n[probes]')
    jk.certify(golden.reload(), tuned)
    assert causes(golden, tuned) == []
