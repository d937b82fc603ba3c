from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import judgekit as jk
from tests.judging.support import MODEL, RUBRIC, write_judge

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
    with pytest.raises(jk.InputError, match="no set in"):
        made.save(within="golden/typo")
    assert fingerprint(made.save(within=SET)) == fingerprint(made)


def test_what_a_file_cannot_hold_is_refused(judge):
    with pytest.raises(jk.InputError, match=r"python/FILE\.py"):
        jk.Judge.from_function(lambda *_: "pass").save("mine", within=SET)
    with pytest.raises(jk.InputError, match="no way to say None"):
        judge.edited(guidance="All.").edited(criterion="quality", guidance=None).save("mine")
    assert not (SET / "judges/mine.toml").exists()


def test_any_guidance_comes_back_as_it_was(judge):
    @settings(max_examples=60, deadline=None, derandomize=True)
    @given(st.text("a\n\r\t\"'\\#\x1bé ", max_size=12))
    def check(text):
        assert judge.edited(guidance=text).save("mine", replace=True).settings.guidance == text

    check()
