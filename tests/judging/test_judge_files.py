import re

import pytest

import judgekit as jk
from judgekit.judging.settings import JudgeSettings
from tests.judging.support import CASE, MODEL, RUBRIC, write_judge
from tests.support import PROJECT

LOCAL = "local/google/flan-t5-base"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "gpt-4.1"}, "provider/model"),
        ({"model": "antropic/claude"}, "Did you mean 'anthropic'"),
        ({"temprature": 0}, "temprature: not a known key"),
        ({"format": 2, "novelty": 1}, "format 2 is newer"),
        ({"api_key": "hush"}, "only from the environment"),
        ({"base_url": "https://user:hush@box/v1"}, "no password or key"),
        ({"base_url": "https://box/v1?key=hush"}, "no password or key"),
        ({"base_url": "box:8000"}, "starts with http"),
        ({"api_key_env": "sk-hush"}, "api_key_env"),
        ({"concurrency": 0}, "concurrency"),
        ({"timeout": 1e300}, "timeout"),
        ({"prompt": "{{output}}", "prompt_file": "p.txt"}, "not both"),
        ({"unsure_levels": "maybe"}, "'maybe' is not a level"),
        ({"escalate_to": "nobody"}, "no judge 'nobody'"),
        ({"thresholds": [0.5]}, "only for a judge whose model starts with local/"),
        ({"model": LOCAL, "thresholds": [0.2, 0.5]}, "thresholds: a scale of 2 levels takes 1"),
        ({"model": LOCAL, "thresholds": [0.5, 0.2]}, "ascending"),
        ({"model": LOCAL, "thresholds": [50]}, "between 0 and 1"),
        ({"model": LOCAL, "evidence": "claims"}, "cannot list claims"),
        ({"model": "outside/gpt-4.1"}, "runs outside judgekit"),
    ],
)
def test_a_faulty_judge_file_is_refused_with_the_cause(settings, message):
    path = write_judge("judge.toml", **{"model": MODEL, **settings})
    with pytest.raises(jk.InputError, match=re.escape(message)) as refusal:
        jk.Judge.open(path).plan(RUBRIC, [CASE])
    assert "hush" not in str(refusal.value)


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        (MODEL, {"criteria": {"qualty": {}}}, "criteria.qualty is not in the set"),
        (MODEL, {"extra": {"messages": []}}, "sets messages itself"),
        (LOCAL, {"examples": {"output": "x", "level": "pass"}}, "no room for examples"),
    ],
)
def test_a_table_that_would_be_passed_over_is_refused(model, settings, message):
    with pytest.raises(jk.InputError, match=message):
        jk.Judge.create(model, **settings).plan(RUBRIC, [CASE])


def test_a_judge_is_found_by_its_name_in_a_set():
    path = write_judge("golden/replies/judges/strict.toml", model=MODEL)
    judge = jk.Judge.open("strict", within="golden/replies")
    assert (judge.name, judge.path) == ("strict", path.resolve())
    with pytest.raises(jk.InputError, match="Did you mean 'strict'"):
        jk.Judge.open("strikt", within="golden/replies")


def test_an_edited_copy_keeps_the_other_settings_and_leaves_the_original_alone():
    judge = jk.Judge.create(MODEL, temperature=0, criteria={"quality": {"guidance": "Be kind."}})
    own = judge.edited(evidence="none").tasks(RUBRIC)["quality"].settings
    assert (own.evidence, own.guidance) == ("none", "Be kind.")
    assert judge.settings.evidence == "quote"


def test_the_manual_describes_every_key():
    manual = (PROJECT / "docs/judges.md").read_text(encoding="utf-8")
    assert [key for key in JudgeSettings.model_fields if f"`{key}`" not in manual] == []
