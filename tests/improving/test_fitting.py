"""Fitted judges, through the steps that users take."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

import judgekit as jk
from judgekit.calibration.folds import worth_tuning
from judgekit.judging.combining import CODE_SIGNALS
from judgekit.measuring.table import set_table
from tests.benchmarks import useless_signals
from tests.judges import (
    as_cases,
    calibrated,
    edit,
    judged_output,
    labelled_set,
    replies,
    truth,
    write_judge,
    wrong_on,
)
from tests.provider import serve
from tests.support import PAIRWISE, make_set, write_lines

# Half of the bad replies have a number that the context lacks. The judge sees the other half.
RULES = """
def judge(case, _):
    return "fail" if "is bad" in case.output and "99" not in case.output else "pass"
"""


def grounded_replies(prefix="c"):
    cases = replies(40, 40, prefix=prefix)
    for n, case in enumerate(cases):
        case["context"] = f"Reply {case['id']} is good or bad. Days: 3."
        case["output"] += " Days: 99." if n >= 60 else " Days: 3."
    return cases


def function_judge(golden, name, source=RULES):
    (golden.path / "judges").mkdir(exist_ok=True)
    (golden.path / f"judges/{name}.py").write_text(source)
    (golden.path / f"judges/{name}.toml").write_text(f'model = "python/{name}.py:{name}"\n')
    return jk.Judge.open(name, within=golden.path)


@pytest.fixture
def fitted():
    golden = labelled_set(grounded_replies())
    return golden, jk.tune(golden, function_judge(golden, "judge"))


@pytest.mark.slow
def test_a_judge_that_misses_the_bars_earns_the_gate_on_all_of_its_labels(fitted, cli):
    golden, tuning = fitted
    before = jk.certify(golden, jk.Judge.open("judge", within=golden.path))["quality"]
    assert (before.grade.name != "gate", tuning.path.name) == (True, "judge-tuned.toml")
    # This fit weighs the share of words in the context, which padding moves. The next one does not.
    [reason] = jk.certify(golden, tuning.judge)["quality"].grade.reasons
    assert (reason.code, reason.facts["bias"]) == ("proven_bias", "length")
    again = jk.tune(golden, tuning.judge).judge
    result = jk.certify(golden, again)["quality"]
    assert (result.grade.name, result.agreement.n, result.out_of_fold) == ("gate", 80, True)

    gate = ("gate", golden.path, again.name, "--cases", "new.jsonl", "--min-pass-rate", 0.7)
    write_lines("new.jsonl", grounded_replies("n")[:40])
    assert cli(*gate).code == 0
    write_lines("new.jsonl", grounded_replies("n")[:10] + grounded_replies("n")[50:])
    assert cli(*gate).code == 1


@pytest.mark.slow
def test_the_judge_and_its_fit_are_a_look_each_even_if_neither_is_calibrated(fitted):
    golden, _ = fitted
    assert calibrated(golden, wrong_on(grounded_replies(), {"c0"}))["quality"].looks == 3


def test_tuning_is_advised_only_where_it_has_something_to_work_with():
    def is_advised(golden, judge):
        run, criterion = judge.run(golden.rubric, golden.cases), golden.rubric["quality"]
        table = set_table(golden, run, criterion)
        return worth_tuning(table, golden.by_id, run, criterion, golden.bars)

    grounded = grounded_replies()
    bare = [{"id": case["id"], "output": case["output"]} for case in grounded]
    judge = wrong_on(grounded, {f"c{n}" for n in range(60, 80)})
    assert is_advised(labelled_set(grounded, path="golden/grounded"), judge)
    assert not is_advised(labelled_set(bare, path="golden/bare"), judge)
    table = useless_signals.outputs(np.random.default_rng(5), 150, 0.6, 2.5)
    golden, lenient, guessing = useless_signals.imported(table, mine=-1, other=0)
    assert (is_advised(golden, lenient), is_advised(golden, guessing)) == (True, False)


@pytest.mark.slow
def test_recorded_scores_of_1_to_5_are_cut_where_that_judge_draws_the_line():
    random = np.random.default_rng(2)
    table = useless_signals.outputs(random, 100, 0.5, 0)
    is_high = (table.label == "pass") ^ (random.random(100) < 0.05)
    stars = np.where(is_high, 5, random.integers(1, 5, 100))
    golden, judge = useless_signals.imported(table.assign(mine=stars), mine=3)
    tuning = jk.tune(golden, judge)
    [cut] = tuning.to_dict()["criteria"]["quality"]["own_cuts"]
    kappa = jk.certify(golden, tuning.judge)["quality"].agreement.kappa.value
    assert 4 < cut < 5 and kappa == pytest.approx(cohen_kappa_score(table.label == "pass", is_high))


@pytest.mark.slow
def test_a_cut_that_meets_a_missed_bar_is_advised_and_kept_though_its_gain_could_be_noise():
    stars = [5] * 64 + [4] * 6 + [4] * 8 + [3] * 22
    table = useless_signals.outputs(np.random.default_rng(0), 100, 1, 0)
    table = table[["output"]].assign(label=["pass"] * 70 + ["fail"] * 30, mine=stars)
    golden, judge = useless_signals.imported(table, mine=4)
    run, criterion = judge.run(golden.rubric, golden.cases), golden.rubric["quality"]
    rows = set_table(golden, run, criterion)
    assert worth_tuning(rows, golden.by_id, run, criterion, golden.bars)
    tuning = jk.tune(golden, judge)
    found = tuning.to_dict()["criteria"]["quality"]
    assert 4 < found["own_cuts"][0] < 5 and found["tuning"]["kappa_gain_ci"][0] < 0
    assert jk.certify(golden, tuning.judge)["quality"].agreement.false_pass.value == 0


@pytest.mark.slow
def test_a_rerun_writes_nothing_new_and_nor_does_tuning_the_tuned_judge(fitted):
    golden, tuning = fitted
    files = {*golden.path.glob("judges/*"), *golden.path.glob("ledger/folds/*")}
    for judge in (jk.Judge.open("judge", within=golden.path), tuning.judge):
        assert jk.tune(golden, judge).path == tuning.path
    original = jk.Judge.open("judge", within=golden.path)
    assert jk.tune(golden, original, name="judge-tuned").path == tuning.path
    assert {*golden.path.glob("judges/*"), *golden.path.glob("ledger/folds/*")} == files
    assert calibrated(golden, tuning.judge)["quality"].looks == 2


@pytest.mark.slow
def test_another_judges_file_is_never_overwritten(fitted):
    golden, tuning = fitted
    judge = jk.Judge.open("judge", within=golden.path)
    edit(tuning.path, "new_number = -", "new_number = -1")
    with pytest.raises(jk.InputError, match=r"judge-tuned\.toml"):
        jk.tune(golden, judge, name="judge-tuned")
    assert jk.tune(golden, judge).path.name == "judge-tuned-2.toml"


@pytest.mark.slow
def test_fitting_again_claims_no_gain_over_the_earlier_fit(fitted):
    golden, tuning = fitted
    assert tuning.refitted is None
    again = jk.tune(golden, tuning.judge)
    assert again.refitted is tuning.judge and again.path == tuning.path


@pytest.mark.slow
def test_scores_imported_under_a_fitted_outside_judges_name_reach_it():
    table = useless_signals.outputs(np.random.default_rng(0), 100, 0.6, 3)
    golden, judge = useless_signals.imported(table, mine=-1)
    tuned = jk.tune(golden, judge).judge
    table.assign(mine=table.mine + 100).to_csv("again.csv", index=False)
    jk.import_cases("again.csv", golden.path, judge=tuned.name)
    for each in (judge, tuned):
        assert jk.certify(golden.reload(), each)["quality"].agreement.false_pass.value == 1


@pytest.mark.slow
def test_a_weight_that_is_edited_by_hand_loses_the_certificate_and_the_labels(fitted):
    golden, tuning = fitted
    jk.certify(golden, tuning.judge, probes=False)
    edit(tuning.path, "new_number = -", "new_number = -1")
    edited = jk.Judge.open(tuning.path)
    assert "judge_changed" in jk.check_certificate(golden, edited).codes()
    result = jk.certify(golden, edited)["quality"]
    assert (result.agreement.n, result.tuned, result.grade.name) == (0, 80, "unusable")


@pytest.mark.slow
def test_a_case_that_joins_a_fitted_group_does_not_count_but_a_new_one_does(fitted):
    golden, tuning = fitted
    cases = grounded_replies()
    golden = labelled_set([*cases, cases[0] | {"id": "copy"}, grounded_replies("n")[0]])
    counted = set(calibrated(golden, tuning.judge).table.query("status == 'counted'").case)
    assert counted == {case["id"] for case in cases} | {"n0"}


@pytest.mark.slow
def test_a_case_without_the_context_that_the_fit_reads_is_unscored(fitted):
    golden, tuning = fitted
    [verdict] = tuning.judge.run(golden.rubric, as_cases(replies(1, 0))).verdicts
    assert (verdict.score, verdict.problem.partition(":")[0]) == (None, "missing")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("new_number = -", "length = -", "'length'"),
        ("cuts = [", "cuts = [0, ", "cut"),
        ('"self.level" =', '"gone.level" =', "'gone'"),
        ('"self.level" =', '"judge-tuned.level" =', "judge-tuned"),
    ],
)
@pytest.mark.slow
def test_a_broken_fit_is_named(fitted, cli, old, new, words):
    golden, tuning = fitted
    edit(tuning.path, old, new)
    outcome = cli("calibrate", golden.path, "judge-tuned", "--no-report")
    assert (outcome.code, words in outcome.err) == (2, True)


@pytest.mark.slow
def test_calibrating_a_fitted_judge_needs_no_scikit_learn(fitted):
    code = "import sys; sys.modules['sklearn'] = None; from judgekit.cli import main; main()"
    line = ["calibrate", "golden/replies", "judge-tuned", "--no-report", "--probes", "--json"]
    done = subprocess.run([sys.executable, "-c", code, *line], capture_output=True, check=True)
    assert json.loads(done.stdout)["criteria"]["quality"]["scored"] == 80


@pytest.mark.slow
def test_a_jury_is_cached_watched_and_goes_stale_with_a_member(cli):
    def counts_days(body):
        return json.dumps({"score": "fail" if "99" in judged_output(body) else "pass"})

    golden = labelled_set([{"id": c["id"], "output": c["output"]} for c in grounded_replies()])
    function_judge(golden, "judge")
    with serve(counts_days) as server:
        juror = write_judge(golden, server, extra='evidence = "none"')
        found = cli("tune", golden.path, "judge", "--with", "chat", "--json").json
        tuned = jk.Judge.open(found["judge"])
        calibrated(golden, tuned)
        assert len(server.requests) == 80
        assert tuned.plan(golden.rubric, golden.cases).cached == 80
        repeated = tuned.run(golden.rubric, golden.cases[-2:], repeats=3)
        assert [verdict.repeats for verdict in repeated.verdicts] == [["fail"] * 3] * 2
        assert len(server.requests) == 84
        calibration = jk.certify(golden, tuned)
        new = as_cases({"id": c["id"], "output": c["output"]} for c in grounded_replies("n")[:40])
        assert jk.gate(golden, tuned, new, min_pass_rate=0.7).status == "green"
    assert found["criteria"]["quality"]["change"] == "a jury"
    assert juror.settings.model in calibration.run.models
    assert jk.check_certificate(golden, tuned).valid
    edit(juror.path, "format = 1", 'format = 1\nguidance = "Be kind."')
    assert not jk.check_certificate(golden, tuned).valid


@pytest.mark.slow
def test_a_model_that_got_worse_after_the_fit_shows_it():
    is_right = [True]

    def answer(body):
        output = judged_output(body)
        seen = is_right[0] and "99" not in output
        return json.dumps({"score": truth(output) if seen else "pass"})

    golden = labelled_set(grounded_replies())
    with serve(answer) as server:
        tuned = jk.tune(golden, write_judge(golden, server, extra='evidence = "none"')).judge
        is_right[0] = False
        assert jk.certify(golden, tuned, cache=False)["quality"].agreement.kappa.value == 0.5


@pytest.mark.slow
def test_where_code_alone_does_as_well_the_model_is_not_called():
    cases = grounded_replies()
    golden = labelled_set(cases[:40] + cases[60:])
    with serve(lambda _: '{"score": "pass"}') as server:
        tuning = jk.tune(golden, write_judge(golden, server))
        server.requests.clear()
        result = jk.certify(golden, tuning.judge, cache=False, probes=False)["quality"]
        assert (server.requests, result.agreement.kappa.value) == ([], 1)
    assert tuning.judge.settings.criteria["quality"].fit.weights.keys() <= CODE_SIGNALS.keys()


@pytest.mark.slow
def test_a_functions_numbers_are_cut_into_ordered_levels():
    rubric = '[criteria.quality]\ndefinition = "Good."\nlevels = {low = "L", mid = "M", top = "T"}'
    cases = [{"id": f"c{n}", "output": str(n)} for n in range(60)]
    levels = ["top"] * 20 + ["mid"] * 20 + ["low"] * 20
    golden = make_set(cases, {"ana": levels}, rubric=rubric)
    tuning = jk.tune(golden, jk.Judge.from_function(lambda case, _: int(case.output) / 100))
    fresh = [jk.Case(id=n, output=str(n)) for n in (-5, 17, 23, 37, 43, 90)]
    scores = [verdict.score for verdict in tuning.judge.run(golden.rubric, fresh).verdicts]
    assert (tuning.path, scores) == (None, ["top", "top", "mid", "mid", "low", "low"])


@pytest.mark.slow
def test_an_outside_judge_is_fitted_and_reads_new_scores_as_it_was_measured():
    random = np.random.default_rng(0)
    table, fresh = (useless_signals.outputs(random, size, 0.6, 3) for size in (100, 500))
    golden, judge = useless_signals.imported(table, mine=-1)
    tuning = jk.tune(golden, judge)
    result = jk.certify(golden, tuning.judge)["quality"]
    promised = tuning.to_dict()["criteria"]["quality"]["tuning"]["kappa_after"]
    assert (result.agreement.n, result.agreement.kappa.value) == (100, pytest.approx(promised))
    fresh.to_csv("fresh.csv", index=False)
    run = jk.read_verdicts("fresh.csv", tuning.judge, golden.rubric)
    assert cohen_kappa_score(fresh.label, [verdict.score for verdict in run.verdicts]) > 0.75


@pytest.mark.slow
def test_a_fit_on_pairs_favours_neither_side():
    def pair(n, first, second):
        return {"id": f"c{n}", "context": f"alpha beta {n}", "output": first, "output_b": second}

    sides = {"a": ("alpha beta", "alpha x"), "b": ("x y", "beta y"), "tie": ("alpha", "beta")}
    labels = ["a"] * 40 + ["b"] * 10 + ["tie"] * 10
    cases = [pair(n, *sides[label]) for n, label in enumerate(labels)]
    golden = make_set(cases, {"ana": labels}, rubric=PAIRWISE)
    tuning = jk.tune(golden, jk.Judge.from_function(lambda *_: "a"))
    swapped = as_cases(pair(n, *sides[label][::-1]) for n, label in enumerate(labels))
    scores = [verdict.score for verdict in tuning.judge.run(golden.rubric, swapped).verdicts]
    assert scores == ["b"] * 40 + ["a"] * 10 + ["tie"] * 10
    assert jk.certify(golden, tuning.judge)["quality"].agreement.kappa.value == 1


@pytest.mark.slow
def test_the_hold_out_is_not_fitted_on():
    golden = labelled_set(grounded_replies(), extra="holdout = 0.3")
    tuning = jk.tune(golden, function_judge(golden, "judge"))
    assert set(tuning.judge.settings.criteria["quality"].fit.fitted_on) == set(golden.visible)
    assert tuning.criteria["quality"].holdout.cases == 80 - len(golden.visible)
    assert jk.certify(golden, tuning.judge)["quality"].agreement.n == 80


@pytest.mark.slow
def test_the_trade_is_plotted_from_the_terminal(fitted, cli):
    golden, tuning = fitted
    assert "trade.png" in cli("tune", golden.path, "judge").out
    assert Path("reports/replies/judge/trade.png").read_bytes().startswith(b"\x89PNG")
    dots = {line.get_label(): line.get_xydata().tolist() for line in jk.plot_trade(tuning).lines}
    assert (dots["The judge as it is"], dots["The judge with code"]) == ([[0.5, 0]], [[0, 0]])


@pytest.mark.slow
def test_useless_signals_earn_no_claim_and_no_flattering_certificate():
    well_cut, *_, lenient, _ = useless_signals.WORLDS.values()
    nothing, something = (
        pd.DataFrame([useless_signals.trial(seed, 100, *world) for seed in range(10)])
        for world in (well_cut, lenient)
    )
    assert not nothing.claimed.any()
    assert something.wrote.mean() >= 0.9
    assert pd.concat([nothing, something]).excess.mean() <= 0.03


@pytest.mark.slow
def test_an_outside_judge_without_cuts_gets_them_and_a_called_judge_can_weigh_it(cli):
    table = useless_signals.outputs(np.random.default_rng(1), 60, 0.5, 4)
    golden, mine = useless_signals.imported(table, mine=0)
    edit(mine.path, "cuts = [0", "# [0")
    function_judge(golden, "judge", 'def judge(case, _):\n    return "pass"\n')
    for name, *jury in (["mine"], ["judge", "--with", "mine"]):
        assert cli("tune", golden.path, name, *jury, "--json").json["judge"]
        found = cli("calibrate", golden.path, f"{name}-tuned", "--no-report", "--json").json
        assert found["criteria"]["quality"]["scored"] == 60
        assert found["criteria"]["quality"]["kappa"] > 0.8


def test_labels_of_one_level_teach_nothing():
    golden = labelled_set(grounded_replies()[:40])
    assert jk.tune(golden, function_judge(golden, "judge")).path is None


@pytest.mark.parametrize("name", ["chat", "other", "no/name"])
def test_a_name_that_is_taken_is_refused_before_any_call(name):
    golden = labelled_set(grounded_replies())
    function_judge(golden, "other")
    with serve(lambda _: '{"score": "pass"}') as server, pytest.raises(jk.InputError, match=name):
        jk.tune(golden, write_judge(golden, server), name=name)
    assert server.requests == []
