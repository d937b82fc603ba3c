"""What is known against a judge also holds against the judges that are made from it."""

import json

import pandas as pd
import pytest

import judgekit as jk
from tests.judges import (
    as_cases,
    edit,
    honest,
    judged_output,
    labelled_set,
    replies,
    truth,
    write_judge,
)
from tests.provider import prompt_of, serve
from tests.support import PASS_FAIL

pytestmark = pytest.mark.filterwarnings("ignore::judgekit.JudgekitWarning")

PROBES = '[probes]\nplacebo = "{{output}} ok"\npadded = "{{output}} and so on"\n'
RIGHT = "' is good' in case.output"
# Each is when a judge passes a case.
LENIENT = f"{RIGHT} or 'so on' in case.output or 'novel' in case.output"
WEAK = f"({RIGHT}) != (int(case.output.split()[1].lstrip('cnovel')) % 4 == 0)"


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
    return jk.check_certificate(golden.reload(), judge).causes()


@pytest.fixture
def golden():
    return labelled_set(replies(40, 40), rubric=PASS_FAIL + PROBES)


@pytest.fixture
def member(golden):
    return judge_file(golden, "member", LENIENT)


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


def test_a_members_bias_stops_the_whole_and_is_probed_unasked(golden, member, whole):
    jk.probe(golden, member)
    validity = jk.check_certificate(golden, whole)
    assert "length bias in a judge that this one is made from" in validity.problems[0]
    assert "probes this judge itself" in validity.next_step()
    assert jk.certify(golden, whole).probes
    assert "Change the judge" in jk.check_certificate(golden, whole).next_step()


def test_probes_clear_a_whole_that_lacks_its_members_bias(golden, member):
    jk.probe(golden, member)
    judge_file(golden, "strong")
    cascade = member.edited(escalate_to="strong", unsure_levels=["pass"]).save("cascade")
    jk.probe(golden, cascade, size=10)
    assert "bias" in causes(golden, cascade)
    assert jk.certify(golden, cascade).probes
    assert (causes(golden, cascade), causes(golden, member)[0]) == ([], "bias")
    assert not jk.certify(golden, cascade).probes


@pytest.mark.parametrize("is_member_renewed", [False, True])
def test_a_members_suspension_holds_until_the_whole_meets_the_checked_cases(
    golden, member, whole, is_member_renewed
):
    jk.certify(golden, member)
    suspend(golden, member)
    if is_member_renewed:
        jk.certify(golden, member)
    assert causes(golden, whole) == ["suspended"]
    assert "it reads member" in str(jk.check_certificate(golden.reload(), whole))
    assert jk.certify(golden.reload(), whole)["quality"].agreement.n == 100
    assert causes(golden, whole) == ["grade"]


def test_tune_waits_until_a_suspended_judge_or_juror_is_calibrated(golden, member):
    jk.certify(golden, member)
    suspend(golden, member)
    strong = judge_file(golden, "strong")
    for judge, juror in ((member, strong), (strong, member)):
        with pytest.raises(jk.CertificateError, match=r"member cannot.*suspended.*certify"):
            jk.tune(golden, judge, jury=[juror])
    jk.certify(golden, member)
    tuned = jk.tune(golden.reload(), member, jury=[strong]).judge
    assert jk.certify(golden.reload(), tuned)["quality"].agreement.n == 100
    assert causes(golden, tuned) == []


def test_a_criterion_without_a_fit_keeps_its_fingerprint_and_its_bias():
    rubric = PASS_FAIL + PASS_FAIL.replace("quality", "tone") + PROBES
    golden = labelled_set(replies(40, 40), rubric=rubric)
    for case in golden.cases:
        for rater in ("first", "second"):
            golden.add_label(case.id, "tone", truth(case.output), rater=rater)
    judge = judge_file(golden, "judge", f"(({LENIENT}) if criterion.name == 'tone' else {WEAK})")
    jk.probe(golden, judge)
    tuned = jk.tune(golden, judge, jury=[judge_file(golden, "strong")]).judge
    before, after = (each.card(golden.rubric).criteria for each in (judge, tuned))
    assert (before["tone"], "fit" in after["quality"].parts) == (after["tone"], True)
    jk.certify(golden, tuned)
    validity = jk.check_certificate(golden, tuned)
    assert (validity.causes("quality"), validity.causes("tone")[0]) == ([], "bias")


def test_worked_examples_and_a_fit_on_top_keep_the_bias():
    def answer(body):
        output = judged_output(body)
        is_taught = prompt_of(body).count("Reply sly") > output.count("Reply sly")
        if "so on" in output or ("sly" in output and not is_taught):
            return json.dumps({"score": "pass"})
        return honest(body)

    cases = replies(50, 20) + replies(0, 30, prefix="sly")
    golden = labelled_set(cases, rubric=PASS_FAIL + PROBES)
    with serve(answer) as server:
        judge = write_judge(golden, server, extra='evidence = "none"')
        jk.probe(golden, judge, size=40)
        tuned = jk.tune(golden, judge).judge
    assert tuned.settings.for_criterion("quality").examples
    fit = {"weights": {"self.level": 1}, "cuts": [0.5]}
    for each in (tuned, tuned.edited(criterion="quality", fit=fit)):
        assert "bias" in causes(golden, each)


def test_fitting_again_keeps_the_bias_of_the_earlier_fit(golden, member):
    tuned = jk.tune(golden, judge_file(golden, "weak", WEAK), jury=[member]).judge
    jk.probe(golden, tuned)
    golden = labelled_set(replies(40, 50), rubric=PASS_FAIL + PROBES)
    again = jk.tune(golden, tuned).judge
    assert again.path != tuned.path
    assert "bias" in causes(golden, again)


def test_a_jury_that_cannot_be_probed_is_told_what_else_to_do(golden, member, workspace):
    (workspace / "prompt.txt").write_text("Rate it.")
    rows = pd.DataFrame(replies(40, 40)).assign(score="pass")
    options = {"judge_prompt": "prompt.txt", "judge_model": "m-1", "scores": {"quality": "score"}}
    jk.import_cases(rows, golden.path, judge="theirs", **options)
    jk.probe(golden, member)
    tuned = jk.tune(golden, jk.Judge.open("theirs", within=golden.path), jury=[member]).judge
    assert "Tune again without the biased judge" in str(jk.certify(golden, tuned))
    assert "bias" in causes(golden, tuned)
    edit(golden.path / "golden.toml", "[probes]", '[bars]\nwaive_bias = ["length"]\n[probes]')
    jk.certify(golden.reload(), tuned)
    assert causes(golden, tuned) == []
