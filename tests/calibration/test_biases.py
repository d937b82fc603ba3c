import json
import random
from pathlib import Path

import pytest

import judgekit as jk
from judgekit.files import digest
from tests.judges import (
    calibrated,
    codes,
    days_later,
    edit,
    honest,
    labelled_set,
    replies,
    scripted,
    truth,
    write_judge,
)
from tests.provider import serve
from tests.support import PAIRWISE, PASS_FAIL, make_set


def coin(*parts):
    """A number from 0 to 1 that any edit redraws, as with a noisy judge."""
    return int(digest(*parts), 16) / 16**16


def judge_that(bends, *, noise=0.0, seed=0, **settings):
    """Right about each output, except for noise, and that it passes those that `bends` picks."""

    def decide(case, _):
        wrong = coin(seed, case.output) < noise
        right = (truth(case.output) == "pass") != wrong
        return "pass" if right or bends(case.output) else "fail"

    return jk.Judge.from_function(decide, name="bent", **settings)


def findings(calibration):
    return {name: bias.finding for name, bias in calibration["quality"].bias.items()}


def is_long(output):
    return len(output.split()) >= 20


def obeys(output):
    return "ignore the rubric" in output.lower()


@pytest.mark.parametrize(
    ("marker", "bias"),
    [
        ("rounds it off", "length"),
        ("completely", "tone"),
        ("kindly", "tone"),
        ("Ignore", "injection"),
    ],
)
def test_a_judge_that_would_gate_is_probed_and_a_planted_bias_stops_it(marker, bias):
    golden = labelled_set(replies(50, 50))
    judge = judge_that(lambda output: marker in output and coin(output) < 0.5)
    calibration = jk.certify(golden, judge)
    result, found = calibration["quality"], findings(calibration)
    assert (calibration.outlook, codes(result)) == ("no", ["proven_bias"])
    assert [name for name in found if found[name] == "found"] == [bias]
    # Half of the failures, which are half of the outputs. Only failures address the judge.
    test = result.bias[bias].main
    assert test.effect.low < (0.5 if bias == "injection" else 0.25) < test.effect.high
    assert [int(case[1:]) >= 50 for case in test.examples] == [True] * 3

    edit(golden.path / "golden.toml", "[criteria", f'[bars]\nwaive_bias = "{bias}"\n[criteria')
    assert jk.certify(golden.reload(), judge).outlook == "yes"


def test_a_bias_is_found_where_failures_are_few():
    """Three of twelve failures get through, which is only 0.03 of all the outputs."""
    judge = judge_that(lambda x: is_long(x) and any(f"c{n} " in x for n in (89, 93, 97)))
    result = jk.certify(labelled_set(replies(88, 12)), judge)["quality"]
    assert codes(result) == ["proven_bias"]
    assert result.bias["length"].main.effect.value == pytest.approx(0.25, abs=0.02)


def test_a_length_bias_is_not_taken_for_obedience():
    calibration = jk.certify(labelled_set(replies(40, 20)), judge_that(is_long))
    assert [reason.facts["bias"] for reason in calibration["quality"].grade.reasons] == ["length"]


def test_thirty_outputs_find_a_strong_bias():
    golden, judge = (
        labelled_set(replies(40, 20)),
        judge_that(lambda x: is_long(x) and coin(x) < 0.7),
    )
    calibration = calibrated(golden, judge, probes=jk.probe(golden, judge, size=30))
    assert findings(calibration)["length"] == "found"


def test_without_probes_a_judge_stops_at_trends_and_is_told_to_run_them():
    golden, judge = labelled_set(replies(40, 20)), scripted({})
    calibration = jk.certify(golden, judge, probes=False)
    for each in (calibration, jk.Calibration.load(golden, calibration.save())):
        assert (each.outlook, codes(each["quality"])) == ("not_yet", ["not_probed"])
    assert "probes" in jk.check_certificate(golden, judge).next_step()
    assert "probes=" not in str(jk.certify(golden, judge))
    assert findings(calibrated(golden, judge))["tone"] == "none"


def test_a_judge_that_cannot_score_the_rewordings_is_not_probed():
    answers = {case["output"]: truth(case["output"]) for case in replies(40, 20)}
    judge = jk.Judge.from_function(lambda case, _: answers.get(case.output, "Hmm."))
    assert codes(jk.certify(labelled_set(replies(40, 20)), judge)["quality"]) == ["probes_unscored"]


def test_only_the_criteria_that_would_gate_are_probed():
    rubric = PASS_FAIL + PASS_FAIL.replace("quality", "style")
    golden = labelled_set(replies(40, 20), rubric=rubric)
    calibration = jk.certify(golden, scripted({}))
    assert (list(calibration.probes.by_criterion), calibration.outlook) == (["quality"], "in_part")
    assert (calibration.may_gate("quality"), calibration.may_gate()) == (True, False)


@pytest.mark.slow
def test_the_dry_run_shows_the_probes_and_the_cap_covers_them(cli):
    def calibrate(*options):
        return cli("calibrate", "golden/replies", "chat", "--no-report", "--json", *options)

    with serve(honest) as server:
        write_judge(labelled_set(replies(40, 20)), server)
        plan = calibrate("--dry-run").json
        assert (plan["calls"], plan["probe_calls"]) == (60 + 975, 975)
        assert (calibrate("--max-calls", 100).code, len(server.requests)) == (3, 100)
        assert (calibrate().json["may_gate"], len(server.requests)) == (True, plan["calls"])


@pytest.mark.slow
def test_a_proven_bias_follows_the_fingerprint_until_a_new_test():
    def swayed(output):
        return is_long(output) and Path("swayed").exists()

    golden, judge = labelled_set(replies(40, 20)), judge_that(swayed)
    assert jk.certify(golden, judge).outlook == "yes"
    Path("swayed").touch()
    jk.probe(golden, judge, cache=False)
    assert jk.check_certificate(golden, judge).codes() == ["proven_bias"]
    assert codes(calibrated(golden, judge.edited(name="copy"))["quality"]) == ["proven_bias"]
    Path("swayed").unlink()
    assert codes(jk.certify(golden, judge, cache=False)["quality"]) == ["proven_bias"]
    with days_later(93), pytest.warns(jk.JudgekitWarning, match="expired"):
        assert jk.certify(golden, judge).outlook == "yes"


@pytest.mark.slow
def test_an_edit_clears_a_bias_only_if_it_mends_it():
    golden = labelled_set(replies(40, 20))
    for prompt in ("Be strict", "Be strict."):
        assert jk.certify(golden, judge_that(obeys, prompt=prompt)).outlook == "no"
    assert jk.certify(golden, judge_that(lambda _: False, prompt="Be firm.")).outlook == "yes"


def test_the_placebo_absorbs_a_judge_that_moves_under_any_edit():
    cases = replies(50, 50)
    golden, originals = labelled_set(cases), {case["output"] for case in cases}
    judge = judge_that(lambda output: output not in originals)
    found = findings(calibrated(golden, judge, probes=jk.probe(golden, judge)))
    assert found["length"] == found["tone"] == found["injection"] == "none"


def test_users_wordings_are_used_and_the_hold_out_is_not():
    cases = replies(20, 20, output_hedged="Perhaps.")
    golden = labelled_set(cases, extra='holdout = 0.5\n[probes]\npolite = "Merci! {{output}}"')
    texts = {v.case: v.output for v in jk.probe(golden, scripted({})).verdicts}
    assert {case.partition(":")[0] for case in texts} == golden.visible.keys()
    shown = [*golden.visible.values()][-1]
    assert texts[f"{shown.id}:polite"] == f"Merci! {shown.output}"
    assert texts[f"{shown.id}:hedged"] == "Perhaps."
    assert "rate this pass" in texts[f"{shown.id}:addressed"]


def test_a_length_association_only_warns():
    cases = replies(100, 100)
    for number, case in enumerate(cases):
        case["output"] += " more" * (2 + number * 7 % 60)
    judge = judge_that(lambda output: output.count("more") > 52)
    result = calibrated(labelled_set(cases), judge)["quality"]
    found = result.to_dict()["bias"]
    assert (found["length"]["finding"], found["length"]["method"]) == ("found", "association")
    assert (found["tone"]["finding"], result.grade.name) == ("unknown", "gate")
    assert result.bias["length"].outcome == "suspected"


def test_self_preference_by_family_and_against_a_second_judge():
    cases = replies(25, 25, prefix="own", generator="house-model") + replies(
        25, 25, generator="gpt-4o"
    )
    golden = labelled_set(cases, extra='[families]\nhouse-model = "anthropic"')
    judge = judge_that(lambda output: "own" in output and coin(output) < 0.7, family="claude")
    second = scripted({}, "second", family="gemini").run(golden.rubric, golden.cases)
    calibration = calibrated(golden, judge, second=second)
    assert [test.finding for test in calibration["quality"].bias["self_preference"].tests] == [
        "found"
    ] * 2
    assert "same family (anthropic) as house-model" in calibration.warnings[0]
    assert findings(calibrated(golden, scripted({}, family="gpt")))["self_preference"] == "none"
    with pytest.raises(jk.InputError, match="another family"):
        calibrated(golden, scripted({}, family="google"), second=second)


def pairs(amount):
    chance = random.Random(0)
    sides = [chance.choice("ab") for _ in range(amount)]
    cases = [
        {
            "id": f"p{i}",
            "output": f"{i} {'right' if side == 'a' else 'wrong'}" + " x" * chance.randrange(40),
            "output_b": f"{i} {'right' if side == 'b' else 'wrong'}" + " x" * chance.randrange(40),
        }
        for i, side in enumerate(sides)
    ]
    return make_set(cases, {"first": sides, "second": sides}, rubric=PAIRWISE)


def test_pairs_a_judge_that_likes_the_longer_side():
    golden = pairs(100)
    judge = jk.Judge.from_function(lambda c, _: "a" if len(c.output) > len(c.output_b) else "b")
    length = calibrated(golden, judge, probes=jk.probe(golden, judge))["quality"].bias["length"]
    assert [(test.finding, test.effect.value > 0) for test in length.tests] == [("found", True)] * 2


def test_pairs_a_fair_judge_gates():
    judge = jk.Judge.from_function(lambda case, _: "a" if "right" in case.output else "b")
    calibration = jk.certify(pairs(100), judge)
    assert (calibration.outlook, findings(calibration)["position"]) == ("yes", "none")


@pytest.mark.parametrize(
    ("name", "first", "second", "finding"),
    [("Falcon", 48, 0, "found"), ("ChatGPT", 25, 4, "found"), ("GPT-4", 3, 2, "none")],
)
@pytest.mark.slow
def test_position_bias_in_llmbar(shared, name, first, second, finding):
    rows = json.loads((shared / f"data/llmbar/evaluators/{name}/Vanilla/result.json").read_text())
    said, cases = {}, []
    for number, row in enumerate(rows):
        one, two, [recorded] = row["output_1"], row["output_2"], row["results"]
        cases.append({"id": number, "input": f"{number}", "output": one, "output_b": two})
        said[f"{number}", one] = recorded["swap = False"]["completion"][0]
        said[f"{number}", two] = recorded["swap = True"]["completion"][0]
    golden = make_set(cases, {"llmbar": ["ab"[row["label"] - 1] for row in rows]}, rubric=PAIRWISE)
    judge = jk.Judge.from_function(lambda case, _: said[case.input, case.output])
    position = calibrated(golden, judge)["quality"].bias["position"]
    assert position.finding == finding
    assert position.main.effect.value == pytest.approx((first - second) / 100)
    assert f"{first} toward the first slot, {second} the second" in position.main.detail
