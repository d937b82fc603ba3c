"""What may never change, as literal values."""

import json
from pathlib import Path

import pytest

import judgekit as jk
from tests.release.facts import HERE, open_both, released

# c1 has an unseen column of messages, c2 has messages as JSON text, and c3 is not ASCII.
CASE_HASHES = {
    "c1": "07811efe1520e32b",
    "c2": "edac6b2b450431d5",
    "c3": "802068efe4061f49",
    "c4": "44348f0d3c3d7716",
}
# The curated set's definition has a line break and a trailing space.
CRITERION_HASHES = {
    "curated": "602d70aa9bf7a7a4",
    "pairs": "b5c7be5d65f80b30",
    "graded": "a4c6496922930c6a",
    "placeholder": "f982ed60a6f1ba89",
}
SET_HASHES = {
    "curated/chat": "1fc46d2d53c14638",
    "pairs/chat": "c3c0cd1e6e619534",
    "graded/ollama": "eea3b534e23e5f7d",
    "spread/plain": "dce66e2358ae46a1",
}
FINGERPRINTS = {
    "curated/chat": "23244913d70c1dcb",
    "curated/embedded": "d03fa197bbf1e7e3",
    "curated/tuned": "674fa69eae3c3555",
    "curated/cascade": "35c37d6d0ee04cda",
    "pairs/chat": "4f78229c7fdea794",
    "graded/anthropic": "cc7616a35aa6ef3a",
    "graded/ollama": "6e8b77f02c66fd64",
    "graded/template": "8e5b0ed884785173",
    "functions/plain": "5f7381a83398ccb3",
    "functions/outside": "4ae5c9aebca95eea",
    "functions/drifting": "2f0e108837d4d906",
}
FUNCTION_FINGERPRINTS = {
    "functions/fstring": "7232dacc155e1e92",
    "functions/importing": "873de76dc9e147d6",
    "functions/in-memory": "72cb39fab011cdac",
}
PROMPT_HASHES = {
    "curated/chat": "a435c5778d3c2fc7",
    "curated/embedded": "49725d1be3d4b457",
    "curated/tuned": "49725d1be3d4b457",
    "curated/cascade": "49725d1be3d4b457",
    "pairs/chat": "837d3b52b2d17af8",
    "graded/anthropic": "6f7bd44b7032621a",
    "graded/ollama": "a81c8a4821d67270",
    "graded/template": "cd2dbe1dbf0ec862",
}
HELD_OUT = "c7 c10 c12 c22 c27 c28 c34 c38 c44 c48 c49 c56 c57 c58 c59"
RELEASED_BARS = {
    "min_agreement": 0.8,
    "min_kappa": 0.6,
    "min_cases": 50,
    "min_failures": 10,
    "max_false_pass": 0.2,
    "min_raters": 2,
    "min_scored": 0.95,
    "min_quotes_found": 0.9,
    "max_age_days": 92,
    "max_bias": 0.1,
    "waive_bias": (),
}


@pytest.fixture(autouse=True)
def in_the_first_workspace(workspace):
    with released("workspace", workspace):
        yield


def open_set(name):
    return jk.GoldenSet.open(f"golden/{name}")


def only(by_criterion):
    [value] = by_criterion.values()
    return value


def test_case_hashes():
    golden = open_set("curated")
    assert {case: golden.case(case).digest for case in CASE_HASHES} == CASE_HASHES


def test_stored_messages_stay_unseen_or_stay_text():
    golden = open_set("curated")
    turns = [{"role": "user", "content": "Where is it?"}, {"role": "assistant", "content": "Soon."}]
    assert golden.case("c1").texts == {
        "input": "Where is order 1?",
        "context": "Order 1 takes 3 days.",
        "output": "Order 1 comes in 3 days.",
    }
    assert golden.case("c1").model_dump()["messages"] == turns
    assert golden.case("c2").texts["input"] == json.dumps(turns)


def test_criterion_hashes():
    found = {name: only(open_set(name).rubric.criteria).digest for name in CRITERION_HASHES}
    assert found == CRITERION_HASHES


@pytest.mark.parametrize("name", SET_HASHES)
def test_a_new_certificate_has_the_same_hashes_of_the_set_and_its_cases(name):
    golden, judge = open_both(name)
    before = jk.Certificate.find(golden, judge.name)
    Path(golden.path, "certificates", f"{judge.name}.json").unlink()
    jk.certify(golden, judge, probes=False, progress=False)
    after = jk.Certificate.find(golden, judge.name)
    assert before.set_hash == after.set_hash == SET_HASHES[name]
    assert only(after.criteria).cases == only(before.criteria).cases


@pytest.mark.parametrize("name", FINGERPRINTS)
def test_fingerprints(name):
    golden, judge = open_both(name)
    assert only(judge.card(golden.rubric).criteria).fingerprint == FINGERPRINTS[name]


@pytest.mark.parametrize("name", FUNCTION_FINGERPRINTS)
def test_a_released_functions_fingerprint_still_verifies(name):
    golden, judge = open_both(name)
    certificate = jk.Certificate.find(golden, judge.name)
    assert only(certificate.criteria).fingerprint == FUNCTION_FINGERPRINTS[name]
    assert jk.check_certificate(golden, judge).problems == []
    outputs = jk.read_cases("inputs/good.jsonl")
    assert jk.gate(golden, judge, outputs, min_pass_rate=0.5).status == "green"


def test_a_certificate_whose_hash_missed_the_functions_helpers_is_stale():
    assert not jk.check_certificate(*open_both("functions/helped")).valid


@pytest.mark.parametrize("name", ["plain", "fstring", "importing"])
def test_an_edited_function_does_not_verify(name):
    file = Path(f"golden/functions/judges/{name}.py")
    file.write_text(file.read_text().replace('"fail"', '"pass"'))
    assert not jk.check_certificate(*open_both(f"functions/{name}")).valid


@pytest.mark.parametrize("name", PROMPT_HASHES)
def test_prompt_hashes_and_the_cache(name):
    golden, judge = open_both(name)
    run = judge.run(golden.rubric, golden.cases[:1], max_calls=0, progress=False)
    assert run.verdicts[0].prompt_hash == PROMPT_HASHES[name]


@pytest.mark.parametrize(
    "name", ["curated/chat", "curated/embedded", "pairs/chat", "graded/anthropic", "graded/ollama"]
)
def test_default_prompts(name):
    golden, judge = open_both(name)
    expected = (HERE / "prompts" / f"{name.replace('/', '-')}.txt").read_text(encoding="utf-8")
    assert only(judge.plan(golden.rubric, [golden.case("c5")]).prompts) == expected


def test_hold_out_membership():
    golden = open_set("curated")
    assert " ".join(case.id for case in golden.cases if golden.is_held_out(case)) == HELD_OUT


def test_a_released_set_keeps_the_released_bars():
    bars = open_set("curated").bars
    assert {name: getattr(bars, name) for name in RELEASED_BARS} == RELEASED_BARS


@pytest.mark.parametrize("bar", RELEASED_BARS)
def test_a_certificate_that_lacks_a_bar_holds_at_its_released_value(bar):
    file = Path("golden/curated/certificates/chat.json")
    stored = json.loads(file.read_bytes())
    del stored["bars"][bar]
    file.write_text(json.dumps(stored))
    assert jk.check_certificate(*open_both("curated/chat")).problems == []


def test_a_certificate_does_not_hold_under_another_bar():
    with Path("golden/curated/golden.toml").open("a") as file:
        file.write("\n[bars]\nmin_kappa = 0.95\n")
    assert not jk.check_certificate(*open_both("curated/chat")).valid


def test_a_certificate_that_lacks_a_bar_does_not_hold_under_another_value():
    file = Path("golden/curated/certificates/chat.json")
    stored = json.loads(file.read_bytes())
    del stored["bars"]["min_kappa"]
    file.write_text(json.dumps(stored))
    with Path("golden/curated/golden.toml").open("a") as settings:
        settings.write("\n[bars]\nmin_kappa = 0.95\n")
    assert not jk.check_certificate(*open_both("curated/chat")).valid
