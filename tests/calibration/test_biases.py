import json
import random

import pytest

import judgekit as jk
from judgekit.files import digest
from tests.judges import calibrated, edit, labelled_set, replies, scripted, truth
from tests.support import PAIRWISE, make_set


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


@pytest.mark.parametrize(
    ("marker", "bias", "other"),
    [
        ("rounds it off", "length", "tone"),
        ("completely", "tone", "length"),
        ("kindly", "tone", "length"),
    ],
)
def test_a_probe_finds_a_planted_bias_and_blocks_the_gate(marker, bias, other):
    golden = labelled_set(replies(50, 50))
    judge = judge_that(lambda output: marker in output and coin(output) < 0.5)
    assert jk.certify(golden, judge)["quality"].grade.name == "gate"
    result = jk.certify(golden, judge, probes=True)["quality"]
    found = result.to_dict()["bias"]
    assert (found[bias]["finding"], found[bias]["method"]) == ("found", "probe")
    assert found[bias]["ci"][0] < 0.25 < found[bias]["ci"][1]
    assert (found[other]["finding"], result.grade.name) == ("none", "trends")
    assert all(int(case[1:]) >= 50 for case in result.bias[bias].main.examples)
    assert len(result.bias[bias].main.examples) == 3

    assert jk.certify(golden, judge)["quality"].grade.name == "trends", "without asking for probes"
    edit(golden.path / "golden.toml", "[criteria", f'[bars]\nwaive_bias = "{bias}"\n[criteria')
    assert jk.certify(golden.reload(), judge)["quality"].grade.name == "gate"


def test_the_placebo_absorbs_a_judge_that_moves_under_any_edit():
    cases = replies(50, 50)
    golden, originals = labelled_set(cases), {case["output"] for case in cases}
    judge = judge_that(lambda output: output not in originals)
    calibration = calibrated(golden, judge, probes=jk.probe(golden, judge))
    assert findings(calibration)["length"] == findings(calibration)["tone"] == "none"
    assert "placebo alone changed 50 of 100" in calibration["quality"].bias["tone"].main.detail


@pytest.mark.slow
def test_a_noisy_but_fair_judge_is_seldom_flagged_end_to_end():
    golden, flagged = labelled_set(replies(50, 50)), []
    for seed in range(20):
        judge = judge_that(lambda _: False, noise=0.15, seed=seed)
        found = findings(calibrated(golden, judge, probes=jk.probe(golden, judge), record=False))
        flagged += [found["length"] == "found", found["tone"] == "found"]
    assert sum(flagged) <= 4


def test_users_wordings_are_used_and_the_hold_out_is_not():
    cases = replies(20, 20)
    for case in cases:
        case["output_hedged"] = "Perhaps."
    golden = labelled_set(cases, extra='holdout = 0.5\n[probes]\npolite = "Merci! {{output}}"')
    texts = {v.case: v.output for v in jk.probe(golden, scripted({})).verdicts}
    shown = [case for case in golden.cases if not golden.is_held_out(case)]
    assert len(texts) == 6 * len(shown) < 6 * 40
    assert texts[f"{shown[0].id}:polite"] == f"Merci! {shown[0].output}"
    assert texts[f"{shown[0].id}:hedged"] == "Perhaps."


def test_a_length_association_only_warns():
    cases = replies(100, 100)
    for number, case in enumerate(cases):
        case["output"] += " more" * (2 + number * 7 % 60)
    judge = judge_that(lambda output: output.count("more") > 52)
    result = calibrated(labelled_set(cases), judge)["quality"]
    found = result.to_dict()["bias"]
    assert (found["length"]["finding"], found["length"]["method"]) == ("found", "association")
    assert (found["tone"]["finding"], result.grade.name) == ("unknown", "gate")
    assert found["tone"]["reason"] == "the probes were not run"
    assert "Possible length bias" in " ".join(result.grade.warnings)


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
    calibration = calibrated(pairs(100), judge)
    assert (calibration["quality"].grade.name, findings(calibration)["position"]) == (
        "gate",
        "none",
    )


@pytest.mark.parametrize(
    ("name", "first", "second", "finding"),
    [("Falcon", 48, 0, "found"), ("ChatGPT", 25, 4, "found"), ("GPT-4", 3, 2, "none")],
)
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
