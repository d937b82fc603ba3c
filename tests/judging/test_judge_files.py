from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import judgekit as jk
from judgekit.judging.settings import JudgeSettings
from tests.judging.support import CASE, MODEL, RUBRIC, write_judge
from tests.support import PROJECT

LOCAL = "local/google/flan-t5-base"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model": "gpt-4.1"}, "provider/model"),
        ({"model": "antropic/claude"}, "model: .*'anthropic'"),
        ({"temprature": 0}, "temprature"),
        ({"format": 2, "novelty": 1}, "format 2"),
        ({"api_key": "hush"}, "api_key_env"),
        ({"base_url": "https://user:hush@box/v1"}, "base_url"),
        ({"base_url": "https://box/v1?key=hush"}, "base_url"),
        ({"base_url": "box:8000"}, "base_url"),
        ({"api_key_env": "sk-hush"}, "api_key_env"),
        ({"concurrency": 0}, "concurrency"),
        ({"timeout": 1e300}, "timeout"),
        ({"prompt": "{{output}}", "prompt_file": "p.txt"}, "prompt_file"),
        ({"unsure_levels": "maybe"}, "unsure_levels: 'maybe'"),
        ({"escalate_to": "nobody"}, "'nobody'"),
        ({"cuts": [0.5]}, "cuts"),
        ({"model": LOCAL, "cuts": [0.2, 0.5]}, "cuts: .*0.2, 0.5"),
        ({"model": LOCAL, "cuts": [0.5, 0.2]}, "cuts: .*0.5, 0.2"),
        ({"model": LOCAL, "cuts": [50]}, "cuts"),
        ({"model": LOCAL, "evidence": "claims"}, "evidence"),
        ({"model": "outside/gpt-4.1", "prompt": "Right?"}, "'quality'.*metric"),
    ],
)
def test_a_faulty_judge_file_is_refused_with_the_cause(keys, message):
    path = write_judge("judge.toml", **{"model": MODEL, **keys})
    with pytest.raises(jk.InputError, match=message) as refusal:
        jk.Judge.open(path).plan(RUBRIC, [CASE])
    assert "hush" not in str(refusal.value)


@pytest.mark.parametrize(
    ("model", "keys", "message"),
    [
        (MODEL, {"criteria": {"qualty": {}}}, "criteria.qualty"),
        (MODEL, {"extra": {"messages": []}}, "extra: .*messages"),
        (LOCAL, {"examples": {"output": "x", "level": "pass"}}, "examples"),
    ],
)
def test_a_table_that_would_be_passed_over_is_refused(model, keys, message):
    with pytest.raises(jk.InputError, match=message):
        jk.Judge.create(model, **keys).plan(RUBRIC, [CASE])


def test_a_judge_is_found_by_its_name_in_a_set():
    path = write_judge("golden/replies/judges/strict.toml", model=MODEL)
    judge = jk.Judge.open("strict", within="golden/replies")
    assert (judge.name, judge.path) == ("strict", path.resolve())
    with pytest.raises(jk.InputError, match=r"'strikt'.*'strict'"):
        jk.Judge.open("strikt", within="golden/replies")


def test_an_edited_copy_keeps_the_other_settings_and_leaves_the_original_alone():
    judge = jk.Judge.create(MODEL, temperature=0, criteria={"quality": {"guidance": "Be kind."}})
    own = judge.edited(evidence="none").tasks(RUBRIC)["quality"].settings
    assert (own.evidence, own.guidance) == ("none", "Be kind.")
    assert judge.settings.evidence == "quote"


def test_a_judge_shows_each_criterions_settings_as_text():
    shown = str(jk.Judge.create(MODEL, criteria={"quality": {"guidance": "Be kind."}}))
    assert ("quality: guidance" in shown, "Be kind." in shown, "{" in shown) == (True, True, False)


def test_the_manual_describes_every_key():
    manual = (PROJECT / "docs/judges.md").read_text(encoding="utf-8")
    assert [key for key in JudgeSettings.model_fields if f"`{key}`" not in manual] == []


SET = Path("golden/replies")


@pytest.fixture
def judge():
    return jk.new_judge(SET, "plain", model=MODEL)


def fingerprint(judge):
    return judge.card(RUBRIC).criteria["quality"].fingerprint


def test_an_edit_is_saved_beside_its_original_with_the_comments(judge):
    original = judge.path.read_text()
    edit = judge.edited(temperature=None, max_tokens=50).edited(
        criterion="quality", guidance="One.\nTwo.", examples=[{"output": "x", "level": "pass"}]
    )
    saved = edit.save("strict", comment="Stricter on dates.")
    text = saved.path.read_text()
    assert (saved.name, saved.path) == ("strict", judge.path.with_name("strict.toml"))
    assert fingerprint(saved) == fingerprint(edit) != fingerprint(judge)
    assert text.startswith("# Stricter on dates.\n")
    assert "One.\nTwo." in text
    assert all(line in text for line in original.splitlines() if line.startswith("#"))
    assert judge.path.read_text() == original


def test_saving_twice_changes_nothing_and_another_judge_is_not_overwritten(judge):
    path = judge.edited(guidance="One.").save("mine").path
    path.write_text(text := path.read_text() + "# Reviewed.\n")
    judge.edited(guidance="One.", retries=6).save("mine")
    with pytest.raises(jk.InputError, match="replace=True"):
        judge.edited(guidance="Two.").save("mine")
    assert path.read_text() == text
    assert judge.edited(guidance="Two.").save("mine", replace=True).settings.guidance == "Two."


def test_a_judge_without_a_file_is_saved_in_a_set_and_still_finds_its_files(judge):
    Path("prompt.txt").write_text("Right? {{output}}")
    write_judge("strong.toml", model=MODEL)
    schema = {"z": {"y": {"k": 1}, "x": [{"b": {}, "a": 2}], "w": 3}}
    made = jk.Judge.create(MODEL, prompt_file="prompt.txt", escalate_to="strong", extra=schema)
    with pytest.raises(jk.InputError, match="within="):
        made.save()
    with pytest.raises(jk.InputError, match="typo"):
        made.save(within="golden/typo")
    assert fingerprint(made.save(within=SET)) == fingerprint(made)


def test_what_a_file_cannot_hold_is_refused(judge):
    with pytest.raises(jk.InputError, match=r"python/FILE\.py"):
        jk.Judge.from_function(lambda *_: "pass").save("mine", within=SET)
    with pytest.raises(jk.InputError, match="None"):
        judge.edited(guidance="All.").edited(criterion="quality", guidance=None).save("mine")
    assert not (SET / "judges/mine.toml").exists()


@pytest.mark.slow
def test_any_guidance_comes_back_as_it_was(judge):
    @settings(max_examples=25, deadline=None, derandomize=True)
    @given(st.text("a\n\r\t\"'\\#\x1bé ", max_size=12))
    def check(text):
        assert judge.edited(guidance=text).save("mine", replace=True).settings.guidance == text

    check()


@pytest.mark.parametrize(
    ("model", "second", "kind", "can_be_probed", "is_free"),
    [
        (MODEL, None, "chat", True, False),
        (LOCAL, None, "embedded", True, True),
        ("python/rules.py:judge", None, "function", True, False),
        ("Outside/gpt-4.1", None, "outside", False, False),
        (LOCAL, MODEL, "embedded", True, False),
        (LOCAL, "outside/gpt-4.1", "embedded", False, False),
    ],
)
def test_a_judge_says_what_can_be_done_with_it(model, second, kind, can_be_probed, is_free):
    Path("rules.py").write_text("def judge(case, criterion): ...")
    write_judge("second.toml", model=second or MODEL)
    judge = jk.Judge.create(model, escalate_to=second and "second")
    assert (judge.kind, judge.is_free) == (kind, is_free)
    assert judge.can_be_probed == judge.card(RUBRIC).can_be_probed == can_be_probed


def test_an_old_file_with_thresholds_is_the_same_judge_and_can_be_edited():
    path = write_judge("old.toml", model=LOCAL, thresholds=[0.7], out_of_fold=True)
    old = jk.Judge.open(path)
    assert fingerprint(old) == fingerprint(jk.Judge.create(LOCAL, cuts=[0.7]))
    assert old.edited(cuts=[0.2]).save("new").settings.cuts == (0.2,)


def follow(model, base_url=None):
    return jk.new_judge(SET, "mine", model=model, base_url=base_url, update=True)


def test_a_new_judge_follows_corrected_settings_as_if_they_had_been_the_first():
    follow(LOCAL)
    follow("openai/typo")
    corrected = follow("vllm/m", "http://localhost:8001/v1")
    fresh = jk.new_judge(SET, "fresh", model="vllm/m", base_url="http://localhost:8001/v1")
    assert corrected.path.read_text() == fresh.path.read_text()
    with pytest.raises(jk.InputError, match=r"mine.toml"):
        jk.new_judge(SET, "mine")


def test_following_the_settings_loses_no_edit():
    path = follow(MODEL, "http://localhost:1/v1").path
    path.write_text(path.read_text() + '\n# Mine.\n[criteria.quality]\nguidance = "Be kind."\n')
    for model, url, temperature in (
        ("openai/gpt-6-sol", None, None),
        (MODEL, "http://localhost:2", 0),
    ):
        now = follow(model, url).settings
        assert (now.model, now.base_url, now.temperature) == (model, url, temperature)
        assert (now.criteria["quality"].guidance, "# Mine." in path.read_text()) == (
            "Be kind.",
            True,
        )
    path.write_text(by_hand := path.read_text().replace(f'"{MODEL}"', '"vllm/chosen"'))
    with pytest.raises(jk.InputError, match=f"vllm/chosen.*{MODEL}"):
        follow(MODEL, "http://localhost:2")
    assert follow("vllm/chosen", "http://localhost:2").path.read_text() == by_hand
