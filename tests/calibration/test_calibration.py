import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score

import judgekit as jk
from judgekit.tables.table import read_table
from tests.judges import (
    add_cases,
    calibrated,
    codes,
    edit,
    from_letters,
    labelled_set,
    replies,
    scripted,
    truth,
    wrong_on,
)
from tests.support import PASS_FAIL, make_set, write_lines


def test_an_unreadable_reply_is_left_out_and_counted():
    found = from_letters("PPPPFFFFPP", "PPPFFFFP??").to_dict()["criteria"]["quality"]
    assert (found["n"], found["scored"], found["agreement"]) == (10, 8, 0.75)
    assert found["kappa"] == pytest.approx(0.5)
    assert found["confusion"] == [[3, 1], [1, 3]]
    assert found["missing"] == {"unscored": 2}


def test_one_level_throughout_has_an_undefined_kappa_with_its_reason():
    found = from_letters("PPPPPP", "PPPPPP").to_dict()["criteria"]["quality"]
    assert (found["agreement"], found["kappa"], found["grade"]) == (1, None, "unusable")
    assert "same level" in found["kappa_undefined"]
    json.dumps(found, allow_nan=False)


def test_a_judge_that_passes_everything_has_kappa_zero():
    found = from_letters("PPPPPF", "PPPPPP")["quality"].agreement
    assert (found.agreement.value, found.kappa.value) == pytest.approx((5 / 6, 0))


@pytest.mark.slow
@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.sampled_from("PF"), st.sampled_from("PF?")), min_size=1, max_size=25))
def test_any_calibration_matches_scikit_learn_and_can_be_shown(pairs):
    calibration = from_letters(*zip(*pairs, strict=True))
    scored = [pair for pair in pairs if pair[1] != "?"]
    found = calibration["quality"].agreement
    assert (found.n, found.scored) == (len(pairs), len(scored))
    if len({letter for pair in scored for letter in pair}) > 1:
        assert found.kappa.value == pytest.approx(cohen_kappa_score(*zip(*scored, strict=True)))
    else:
        assert found.kappa is None
    assert "Next:" in calibration._repr_html_()
    json.dumps(calibration.to_dict(), allow_nan=False)


def test_verdicts_join_by_id_whatever_their_order():
    golden = labelled_set(replies(2, 2))
    run = scripted({}).run(golden.rubric, golden.cases[::-1])
    assert jk.calibrate(golden, run)["quality"].agreement.kappa.value == 1


def test_duplicate_and_unmatched_verdicts_are_reported():
    golden = labelled_set(replies(2, 2))
    run = scripted({}).run(golden.rubric, [*golden.cases[:3], jk.Case(id="stray", output="x")])
    with pytest.warns(jk.JudgekitWarning, match="stray"):
        assert jk.calibrate(golden, run)["quality"].agreement.missing == {"unscored": 1}
    with pytest.raises(jk.InputError, match="'c0' has two verdicts"):
        jk.calibrate(golden, replace(run, verdicts=run.verdicts[:1] * 2))


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [("cases.jsonl", "c0 is", "c0 now is"), ("golden.toml", "reply is right", "reply is true")],
)
def test_verdicts_from_before_an_edit_are_refused(file, old, new):
    golden = labelled_set(replies(2, 2))
    run = scripted({}).run(golden.rubric, golden.cases)
    edit(golden.path / file, old, new)
    with pytest.raises(jk.InputError, match="Run the judge again"):
        jk.calibrate(golden.reload(), run)


def test_a_set_without_labels_is_refused_before_any_call():
    asked = []
    with pytest.raises(jk.InputError, match="no labels yet"):
        jk.certify(make_set(replies(2, 2)), jk.Judge.from_function(lambda *a: asked.append(a)))
    assert not asked


def test_a_sound_judge_may_gate():
    cases = replies(50, 30)
    calibration = jk.certify(labelled_set(cases), wrong_on(cases, {"c1", "c2", "c3", "c60"}))
    assert (calibration["quality"].grade.name, calibration.outlook) == ("gate", "yes")
    assert calibration["quality"].agreement.false_pass.value == pytest.approx(1 / 30)
    assert calibration["quality"].agreement.false_fail.value == pytest.approx(3 / 50)
    assert (calibration.table.human == calibration.table.judge).sum() == 76


@pytest.mark.parametrize(
    ("good", "bad", "wrong", "outlook", "remedy"),
    [
        (50, 50, range(34, 66), "no", "weak_kappa"),
        (60, 40, range(60, 76), "no", "lets_failures_through"),
        (42, 10, range(38, 44), "not_yet", "add_cases"),
        (25, 20, (), "not_yet", "add_cases"),
    ],
)
def test_not_yet_differs_from_no_and_each_has_one_step(good, bad, wrong, outlook, remedy):
    cases = replies(good, bad)
    calibration = jk.certify(labelled_set(cases), wrong_on(cases, {f"c{i}" for i in wrong}))
    grade = calibration["quality"].grade
    assert (calibration.outlook, grade.remedy.code) == (outlook, remedy)
    assert calibration.answer[1] == ("bad" if outlook == "no" else "warning")
    assert (calibration.next_step, str(calibration).count("Next:")) == (grade.next_step, 1)
    assert calibration.probes is None


def test_an_unsettled_case_still_counts_as_having_two_raters():
    golden = labelled_set(replies(40, 20), raters=["first"])
    for number, case in enumerate(golden.cases[:20]):
        golden.add_label(case.id, "quality", "pass" if number else "fail", rater="second")
    assert codes(calibrated(golden, scripted({}))["quality"]) == ["unsettled"]


def test_a_blind_spot_denies_the_gate_despite_a_high_kappa():
    cases = replies(50, 36) + replies(0, 4, prefix="d", failure="invented_date")
    golden, judge = labelled_set(cases), wrong_on(cases, {"d0", "d1", "d2"})
    result = jk.certify(golden, judge)["quality"]
    assert "invented_date" not in str(jk.check_certificate(golden, judge))
    assert result.agreement.kappa.value > 0.9
    assert codes(result) == ["blind_spot"]


def test_direction_and_weak_tags_are_named():
    cases = replies(40, 20, tags=["short"]) + replies(0, 12, prefix="m", tags=["multi"])
    found = calibrated(labelled_set(cases), wrong_on(cases, {f"m{i}" for i in range(10)}))
    agreement = found["quality"].agreement
    assert agreement.leaning == "lenient"
    assert agreement.direction.value == pytest.approx(10 / 72)
    assert [tag for tag, rate in agreement.missed_by_tag.items() if rate.stands_out] == ["multi"]


def test_invented_quotes_deny_the_gate():
    judge = jk.Judge.from_function(lambda case, _: {"score": truth(case.output), "quote": "Paris"})
    result = calibrated(labelled_set(replies(40, 20)), judge)["quality"]
    assert codes(result) == ["invented_quotes"]


def test_one_rater_needs_a_waiver_which_is_recorded():
    golden = labelled_set(replies(40, 20), raters=["first"])
    assert codes(calibrated(golden, scripted({}))["quality"]) == ["few_raters"]
    edit(golden.path / "golden.toml", "[criteria", "[bars]\nmin_raters = 1\n[criteria")
    jk.certify(golden.reload(), scripted({}))
    certified = jk.Certificate.find(golden, "scripted").criteria["quality"]
    assert (certified.grade, certified.waivers) == ("gate", ["min_raters"])


def test_a_dispute_is_left_out_and_blocks_until_it_is_settled():
    golden = labelled_set(replies(40, 20))
    golden.add_label("c0", "quality", "fail", rater="second")
    result = calibrated(golden, scripted({}))["quality"]
    assert (result.agreement.n, result.grade.name) == (59, "trends")
    jk.certify(golden, scripted({}))
    assert "jk.settle" in jk.check_certificate(golden, scripted({})).next_step()
    golden.decide("c0", "quality", "pass", reason="It is right.")
    assert "jk.certify" in jk.check_certificate(golden, scripted({})).next_step()
    result = calibrated(golden, scripted({}))["quality"]
    assert (result.grade.name, "60 of 60" in result.agreement._repr_html_()) == ("gate", True)


def test_raters_who_differ_on_three_in_ten_make_the_criterion_unclear():
    golden = labelled_set(replies(40, 20))
    for case in golden.cases[:18]:
        golden.add_label(case.id, "quality", "fail", rater="second")
        golden.decide(case.id, "quality", "pass", reason="It is right.")
    assert "unclear_criterion" in codes(calibrated(golden, scripted({}))["quality"])


def test_without_a_pass_line_nothing_gates():
    golden = labelled_set(replies(40, 20), rubric=PASS_FAIL.replace('pass = "pass"\n', ""))
    assert codes(calibrated(golden, scripted({}))["quality"]) == ["no_pass_line"]


def test_the_hold_out_is_by_group_stable_and_never_shown():
    cases = [case | {"group": f"g{i // 2}"} for i, case in enumerate(replies(120, 80))]
    golden = labelled_set(cases, extra="holdout = 0.3")
    held = {case.id for case in golden.cases if golden.is_held_out(case)}
    assert 40 <= len(held) <= 80
    assert all((f"c{i}" in held) == (f"c{i + 1}" in held) for i in range(0, 200, 2))
    calibration = calibrated(golden, wrong_on(cases, held))
    assert calibration["quality"].holdout.n == len(held)
    assert calibration["quality"].agreement.n == 200
    assert not held & set(calibration.cases()["case"])
    assert not calibration["quality"].disagreements
    write_lines(golden.path / "cases.jsonl", replies(30, 0, prefix="new") + cases)
    assert held == {c.id for c in golden.reload().cases[30:] if golden.is_held_out(c)}


def test_tuning_cases_and_their_groups_do_not_count():
    cases = replies(40, 20)
    cases[0]["group"] = cases[1]["group"] = "same source"
    result = calibrated(labelled_set(cases), scripted({}, tuned_on=["c0", "c50"]))["quality"]
    assert (result.agreement.n, result.tuned) == (57, 3)


def test_stale_labels_are_called_stale():
    golden = labelled_set([], raters=[])
    add_cases(golden, replies(3, 2), ["ana"])
    edit(golden.path / "golden.toml", "The reply is right.", "The reply is in French.")
    with pytest.raises(jk.InputError, match="made 5 labels stale"):
        jk.certify(golden.reload(), scripted({}))
    golden.add_label("c0", "quality", "fail", rater="ana")
    assert "made 4 labels stale" in str(jk.certify(golden, scripted({})))


def test_a_saved_calibration_gives_the_same_numbers():
    cases = replies(40, 20, tags=["x"])
    golden, judge = labelled_set(cases), wrong_on(cases, {"c1", "c50"})
    calibration = calibrated(golden, judge, probes=jk.probe(golden, judge))
    assert jk.Calibration.load(golden, calibration.save()).to_dict() == calibration.to_dict()
    assert jk.Calibration.load(golden, calibrated(golden, judge).save()).probes is None


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_an_export_keeps_ids_and_formulas_as_text(name):
    cases = [{"id": "007", "output": "=1+1 is good"}, {"id": "1e3", "output": "@x is bad"}]
    calibrated(labelled_set(cases), wrong_on(cases, {"007"})).export(name, disagreements=True)
    table = read_table(name, columns=["case"])
    assert (table.column("case"), table.column("output")) == (["007"], ["=1+1 is good"])
    assert b",=1+1" not in Path(name).read_bytes()


def test_the_certificate_holds_no_text_and_a_sample_earns_none():
    golden = labelled_set(replies(40, 20))
    judge = scripted({}, examples=[{"output": "Reply zero", "level": "pass"}])
    assert jk.certify(golden, judge, sample=55).outlook == "sample"
    assert jk.Certificate.find(golden, "scripted") is None
    jk.certify(golden, judge)
    assert "Reply" not in (golden.path / "certificates/scripted.json").read_text()
