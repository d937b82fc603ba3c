"""`rate`, and the draws from two releases that correct its difference."""

import re
import shlex
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import judgekit as jk
from tests.judges import as_cases, edit, edit_json, labelled_set, replies, wrong_on
from tests.measuring.worlds import evouna
from tests.pipeline import releases
from tests.pipeline.releases import JUDGE, compared, covered, judged, label, release, styled, write
from tests.support import PAIRWISE, make_set, write_lines

SET = "golden/replies"
RULE = 'def judge(case, _):\n    return "pass" if case.output.endswith("passed") else "fail"\n'


@pytest.fixture
def golden():
    """A set of 40 curated cases, on which the saved judge `rule` is calibrated."""
    cases = release("Curated", [1] * 20 + [0] * 20, [1] * 23 + [0] * 17)
    golden = make_set([case | {"id": f"c{case['id']}"} for case in cases])
    label(golden)
    (golden.path / "judges").mkdir()
    (golden.path / "judges/rule.py").write_text(RULE)
    (golden.path / "judges/rule.toml").write_text('format = 1\nmodel = "python/rule.py:judge"')
    jk.certify(golden, jk.Judge.open("rule", within=golden.path))
    return golden


def files_in(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_trends_judge_is_sent_to_rate_which_is_never_red(golden, cli):
    calibrated = cli("calibrate", SET, "rule", "--no-report").out
    assert "Grade: trends" in calibrated
    assert "`judgekit rate`" in calibrated
    write_lines("bad.jsonl", release("Bad", [0] * 50, [1] * 10 + [0] * 40))
    found = cli("rate", SET, "rule", "--cases", "bad.jsonl", "--json")
    rates = found.json["criteria"]["quality"]
    assert (found.code, rates["pass_rate"], rates["by_tag"]["odd"]["n"]) == (0, 0.2, 25)
    # The judge passes 15% of the bad cases and all the good ones.
    assert rates["corrected_pass_rate"] == pytest.approx((0.2 - 0.15) / 0.85)
    assert rates["labels_only_pass_rate"] == 0.5


def test_runs_are_held_against_the_last_and_make_a_history_by_tag(golden, cli):
    write_lines("v1.jsonl", release("One", [1] * 100, [1] * 100))
    write_lines("v2.jsonl", release("Two", [1] * 100, [n % 2 == 0 for n in range(100)]))
    cli("rate", SET, "rule", "--cases", "v1.jsonl")
    shown = cli("rate", SET, "rule", "--cases", "v2.jsonl").out
    assert "quality fell 100 points on odd cases" in shown
    assert re.search(r"odd +100% of 50 +0% of 50", shown)
    result = jk.rate(golden, jk.Judge.open("rule", within=SET), "v2.jsonl")
    history = result.to_dict()["history"]
    assert [(x["release"], x["pass_rate"]) for x in history] == [("v1.jsonl", 1), ("v2.jsonl", 0.5)]
    lines = {line.get_label(): list(line.get_ydata()) for line in jk.plot_rates(result).lines}
    assert lines == {"All": [1, 0.5], "even": [1, 1], "odd": [1, 0]}


def test_the_gates_baseline_is_left_alone():
    golden, judge = labelled_set(replies(40, 20)), wrong_on([], ())
    jk.certify(golden, judge)
    jk.gate(golden, judge, as_cases(replies(50, 0, prefix="n")), min_pass_rate=0.9)
    before = files_in("reports/replies/scripted/gate"), files_in(SET)
    assert jk.rate(golden, judge, as_cases(replies(0, 50, prefix="n"))).baseline is None
    assert (files_in("reports/replies/scripted/gate"), files_in(SET)) == before


@pytest.mark.parametrize("stale", ["edited", "expired", "relabelled", "never calibrated"])
def test_a_stale_judge_is_refused(golden, cli, stale):
    certificate = golden.path / "certificates/rule.json"
    {
        "edited": lambda: edit(golden.path / "judges/rule.py", "passed", "ed"),
        "expired": lambda: edit_json(certificate, date="2020-01-01"),
        "relabelled": lambda: golden.add_label("cq0", "quality", "fail", rater="ana"),
        "never calibrated": certificate.unlink,
    }[stale]()
    refused = cli("rate", SET, "rule", "--cases", write(*styled(0, 10))[0])
    assert (refused.code, f"`judgekit calibrate {SET} rule`" in refused.err) == (3, True)


def test_another_judges_verdicts_and_other_bad_input_are_refused(golden, cli):
    old, new = styled(0, 10)
    write(old, new)
    other = wrong_on([], (), "rule").run(golden.rubric, as_cases(new)).save("other.jsonl")
    assert cli("rate", SET, "rule", "--verdicts", other).code == 3
    assert cli("rate", SET, "rule", "--verdicts", "new.jsonl").code == 2
    assert cli("rate", SET, "rule").code == 2
    both = ("--cases", "new.jsonl", "--against", "old.jsonl")
    assert "whole files" in cli("rate", SET, "rule", *both, "--sample", 5).err
    with pytest.raises(jk.InputError, match="no pass rate"):
        jk.rate(make_set([], rubric=PAIRWISE, path="golden/pairs"), JUDGE, [])


def test_one_cap_on_calls_covers_both_releases(certified):
    old, new = (as_cases(replies(10, 0, prefix=prefix)) for prefix in "on")
    with pytest.raises(jk.RunStoppedError):
        jk.rate(certified.golden, certified.judge, new, against=old, max_calls=15)
    assert len(certified.server.requests) <= 15


def follow_the_draw(cli, shown):
    [command] = re.findall(r"`judgekit (draw [^`]+)`", shown)
    assert cli(*shlex.split(command)).code == 0


@pytest.mark.slow
@pytest.mark.parametrize("given", ["cases", "verdicts"])
def test_the_advice_leads_from_the_judges_wrong_answer_to_the_right_one(golden, cli, given):
    files = ["old one.csv", "new one.csv"]
    reading = ["--map", "output=the reply"]
    for file, rows in zip(files, styled(1, 600), strict=True):
        pd.DataFrame(rows).rename(columns={"output": "the reply"}).to_csv(file, index=False)
    if given == "verdicts":
        for file in files:
            cli("run", SET, "rule", "--cases", file, *reading, "--out", f"{file}.jsonl")
        files, reading = [f"{file}.jsonl" for file in files], []
    command = ("rate", SET, "rule", f"--{given}", files[1], "--against", files[0], *reading)
    raw = cli(*command, "--json").json["criteria"]["quality"]
    assert (raw["difference"], raw["raw_difference_ci"][0] > 0) == (None, True)
    shown = cli(*command).out
    assert "a judge can err differently on two releases" in shown
    follow_the_draw(cli, shown)
    assert "Label 120 drawn cases" in cli(*command).out
    for _ in range(8):
        label(golden)
        cli("calibrate", SET, "rule", "--no-report")
        if "Next:" not in (shown := cli(*command).out):
            break
        follow_the_draw(cli, shown)
    assert f"{files[1]} is worse than {files[0]}" in shown


def test_a_paired_draw_is_blind_repeatable_and_enlargeable(golden):
    old, new = write(*styled(0, 100))
    first = jk.draw(new, SET, against=old, size=20).golden.cases[40:]
    assert set(Counter((case.input, case.group) for case in first).values()) == {2}
    sides = "".join(case.output[0] for case in first)
    assert (sides.count("P"), sides.count("S")) == (20, 20)
    assert sides not in ("PS" * 20, "P" * 20 + "S" * 20)
    assert {case.id[0] for case in first} == {"p"}

    before = files_in(SET)
    jk.draw(new, SET, against=old, size=20)
    jk.draw(old, SET, against=new, size=10)
    assert files_in(SET) == before
    larger = jk.draw(new, SET, against=old, size=90).golden.cases[40:]
    assert (larger[:40], len({case.output for case in larger})) == (first, 180)

    label(golden)
    figures = jk.certify(golden, JUDGE)["quality"].to_dict()
    assert [(x["outputs"], np.sum(x["counts"])) for x in figures["strata"]] == [(100, 90)] * 2


def test_with_every_label_it_is_peoples_own_difference_whatever_the_files_share(golden):
    """Ten answers are the same in both, and each release has inputs that the other lacks."""
    old, new = styled(3, 40)
    old, new = old[:36], [*old[2:12], *new[12:]]
    files = write(old, new)
    assert jk.draw(files[1], SET, against=files[0], size=99).cases_added == 74
    label(golden)
    jk.certify(golden, JUDGE)
    found = jk.rate(golden, JUDGE, files[1], against=files[0]).to_dict()["criteria"]["quality"]
    before, after = (np.mean([" good" in row["output"] for row in rows]) for rows in (old, new))
    assert (found["difference"], found["difference_labels"]) == (pytest.approx(after - before), 74)


def rated(golden, new, old=None, judge=JUDGE):
    result = jk.rate(golden, judge, new, against=old)
    return result.to_dict()["criteria"]["quality"], str(result)


def disputed(good, hard):
    """Of 200 outputs, people pass 120 old and `good` new ones, and split on `hard` new ones."""
    golden, rows = make_set([]), np.arange(200)
    before = release("Old", rows < 120, rows < 120)
    old, new = write(before, release("New", rows < good, rows < good + hard))
    jk.draw(new, SET, against=old, size=100)
    label(golden)
    split = [c for c in golden.cases if c.output[0] == "N" and "bad, passed" in c.output]
    for case in split:
        golden.add_label(case.id, "quality", "pass", rater="ben")
    jk.certify(golden, JUDGE)
    return golden, old, new, split


@pytest.mark.parametrize(("level", "truth"), [("pass", 0.8), ("fail", 0.4)])
def test_there_is_no_verdict_that_a_dispute_could_overturn(level, truth):
    golden, old, new, split = disputed(80, 80)

    def allows_for_both(advice):
        found, shown = rated(golden, new, old)
        low, high = found["difference_ci"]
        return low < -0.2 and high > 0.2 and "not clear" in shown and advice in shown

    assert allows_for_both("jk.settle")
    others = as_cases(release("Next", [1] * 200, np.arange(200) < 160))
    before = [rated(golden, outputs) for outputs in (new, others)]
    for case in split:
        golden.decide(case.id, "quality", level, reason="Talked over.")
    assert allows_for_both("Next: To use the new labels")
    jk.certify(golden, JUDGE)
    found, shown = rated(golden, new, old)
    assert found["difference"] == pytest.approx(truth - 0.6, abs=0.06)
    assert f"is {'better' if level == 'pass' else 'worse'} than" in shown
    for outputs, (earlier, advice) in zip((new, others), before, strict=True):
        low, high = earlier["corrected_pass_rate_ci"]
        assert low < rated(golden, outputs)[0]["corrected_pass_rate"] < high
        assert "jk.settle" in advice


def test_a_verdict_that_no_dispute_could_overturn_stands():
    golden, old, new, split = disputed(180, 10)
    assert split
    assert "new.jsonl is better than old.jsonl" in rated(golden, new, old)[1]


def agent_runs(name, *, ids, wording="Refund"):
    def messages(n):
        call = {"id": "c", "type": "function", "function": {"name": name, "arguments": "{}"}}
        return [
            {"role": "system", "content": f"You are {name}."},
            {"role": "user", "content": f"{wording} order {n}."},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c", "content": f"{name} did it."},
            {"role": "assistant", "content": f"{n} is {'good, passed' if n % 3 else 'bad'}"},
        ]

    rows = [{"id": f"{ids}{n}", "log": messages(n)} for n in range(200)]
    return rows[::-1] if name == "new" else rows


@pytest.mark.parametrize(
    ("ids", "wording", "paired"),
    [("n", "Refund", True), ("o", "Please refund", True), ("n", "Please refund", False)],
    ids=["by request", "by id", "by nothing"],
)
def test_agent_runs_are_paired(ids, wording, paired):
    golden = make_set([])
    old, new = write(agent_runs("old", ids="o"), agent_runs("new", ids=ids, wording=wording))
    drawn = jk.draw(new, SET, against=old, size=20, columns={"messages": "log"})
    answers = Counter((case.group, case.output) for case in drawn.golden.cases)
    assert list(answers.values()) == [2 if paired else 1] * 20
    assert ("Both answer 0" in str(drawn), "differently" in str(drawn)) == (not paired, ids == "o")
    label(golden)
    jk.certify(golden, JUDGE)
    found, shown = rated(golden, new, old)
    assert (found["paired"], "in pairs" in shown) == (paired, paired)


def test_a_few_shared_inputs_do_not_make_it_paired(golden):
    old, new = styled(0, 100)
    old, new = write(old[:55], new[45:])
    assert not rated(golden, new, old, jk.Judge.open("rule", within=SET))[0]["paired"]


def test_a_paired_draw_and_a_files_own_leave_each_other_alone(golden):
    old, new = write(*styled(0, 100))
    jk.draw(old, SET, size=30)
    jk.draw(new, SET, against=old, size=50)
    assert jk.draw(old, SET, size=30).cases_added == 0
    assert jk.draw(new, SET, against=old, size=50).cases_added == 0
    assert sorted(len(draw.cases) for draw in golden.reload().draws) == [30, 50, 50]


def test_an_unlabelled_paired_draw_gives_way_to_one_with_other_columns(golden):
    old, new = write(*styled(0, 50))
    jk.draw(new, SET, against=old, size=10, columns={"input": ""})
    drawn = jk.draw(new, SET, against=old, size=10, columns={"input": "input"}).golden.cases[40:]
    assert [bool(case.input) for case in drawn] == [True] * 20
    with pytest.raises(jk.InputError, match="same outputs"):
        jk.draw(new, SET, against=new)
    with pytest.raises(jk.InputError, match="leave out `by`"):
        jk.draw(new, SET, against=old, by="rule")


def test_labels_that_the_judge_was_tuned_on_do_not_count_and_more_are_asked_for(golden):
    old, new = write(*styled(0, 100))
    drawn = jk.draw(new, SET, against=old, size=20).golden.cases[40:]
    label(golden)
    taught = jk.Judge.from_function(releases.read_verdict, name="t", tuned_on=[c.id for c in drawn])
    jk.certify(golden, taught)
    result = jk.rate(golden, taught, new, against=old)
    assert result.to_dict()["criteria"]["quality"]["difference"] is None
    assert '`jk.draw(..., against="old.jsonl", size=80)` on new.jsonl' in str(result)


@pytest.mark.slow
def test_a_judge_that_was_fitted_on_the_labels_does_not_narrow_the_interval(golden):
    # Where every case has this reference, the fit gets a signal in code that is always right.
    write_lines(golden.path / "cases.jsonl", [])
    old, new = write(*([row | {"reference": "good"} for row in rows] for rows in styled(0, 300)))
    jk.draw(new, SET, against=old, size=40)
    label(golden)
    jk.tune(golden, jk.Judge.open("rule", within=SET))
    fitted = jk.Judge.open("rule-tuned", within=SET)
    jk.certify(golden, fitted)
    found = jk.rate(golden, fitted, new, against=old).to_dict()["criteria"]["quality"]
    assert found["difference_ci"] == pytest.approx(found["labels_only_difference_ci"])
    assert found["raw_difference"] == pytest.approx(
        found["pass_rate"] - found["against"]["pass_rate"]
    )


def test_an_outside_judges_tables_are_read_by_the_sets_columns(cli):
    old, new = styled(0, 30)
    for name, rows in (("old.csv", old), ("new.csv", [*old[:5], *new[5:]])):
        table = pd.DataFrame(rows).rename(columns={"output": "reply"})
        table["said"] = np.where(table.reply.str.endswith("passed"), "pass", "fail")
        table.to_csv(name, index=False)
    golden = make_set([])
    jk.draw("new.csv", SET, against="old.csv", size=30, columns={"output": "reply"})
    Path("prompt.txt").write_text("Is it right?")
    outside = {"judge": "theirs", "judge_prompt": "prompt.txt", "judge_model": "m"}
    for name in ("old.csv", "new.csv"):
        jk.import_cases(name, SET, columns={"id": ""}, scores={"quality": "said"}, **outside)
    label(golden)
    judge = jk.Judge.open("theirs", within=SET)
    assert jk.certify(golden, judge)["quality"].agreement.scored == 60
    found = cli("rate", SET, "theirs", "--verdicts", "new.csv", "--against", "old.csv", "--json")
    assert found.json["criteria"]["quality"]["difference_labels"] == 60
    run = jk.read_verdicts("old.csv", judge, golden.rubric, golden=golden)
    assert run.verdicts[0].output == old[0]["output"]


def test_an_undecided_gate_says_how_many_labels_would_decide():
    golden, judge = labelled_set(replies(40, 20)), wrong_on([], ())
    jk.certify(golden, judge)
    outputs = as_cases(replies(900, 100, prefix="n"))
    shown = str(jk.gate(golden, judge, outputs, min_pass_rate=0.89, corrected=True))
    assert re.search(r"either side .* Roughly [\d,]+ more labels .* labels alone give", shown)


@pytest.mark.slow
@pytest.mark.parametrize("paired", [True, False], ids=["one draw", "two draws"])
def test_it_covers_the_truth_where_the_judge_favours_one_style(paired):
    found = [
        compared(*map(judged, styled(seed)), f"s{seed}", paired=paired, seed=seed)
        for seed in range(30)
    ]
    assert np.mean([each["raw_difference"] for each in found]) > 0.1
    assert covered(found, -0.1) >= 0.9
    assert np.mean([each["difference"] for each in found]) == pytest.approx(-0.1, abs=0.04)


@pytest.mark.slow
def test_it_covers_the_truth_on_two_of_evounas_systems(shared):
    systems = evouna(shared)
    old, new = (judged(release(name, *systems[name].T)) for name in ("fid", "gpt4"))
    found = [compared(old, new, f"s{seed}", seed=seed) for seed in range(15)]
    assert covered(found, np.mean(systems["gpt4"][:, 0] - systems["fid"][:, 0])) >= 0.93
    assert releases.narrowing(found) < 1
