"""What is read from a model's name, and from the name that its server reports."""

import pytest

import judgekit as jk
from judgekit.judging.kinds import alias_warning
from judgekit.judging.model_names import EXAMPLE_MODEL, family
from tests.judging.support import CASE, RUBRIC, judge_at
from tests.provider import serve
from tests.support import make_set


@pytest.mark.parametrize(
    ("model", "alias"),
    [
        (EXAMPLE_MODEL, False),
        ("anthropic/claude-opus-4-6", False),
        ("anthropic/claude-sonnet-5", False),
        ("anthropic/claude-fable-5-2", False),
        ("openrouter/anthropic/claude-opus-4.7", False),
        ("anthropic/claude-haiku-4-5", True),
        ("anthropic/claude-3-7-sonnet-latest", True),
        ("openai/mistral-large-2411", False),
        ("openai/command-r-08-2024", False),
        ("gemini/gemini-2.0-flash-001", False),
        ("openai/llama3-70b-8192", True),
        ("openai/mixtral-8x7b-32768", True),
        ("openai/llama2-70b-4096", True),
    ],
)
def test_pinned_names(model, alias):
    assert bool(alias_warning(model)) is alias


@pytest.mark.parametrize(
    ("one", "other", "maker"),
    [
        ("kimi-k2", "moonshot-v1-8k", "moonshot"),
        ("glm-4.6", "z-ai/GLM-5", "zhipu"),
        ("devstral-small", "pixtral-12b", "mistral"),
        ("granite3.3:8b", "granite-4.0-h", "ibm"),
        ("fable-5", "claude-mythos-5", "anthropic"),
    ],
)
def test_models_of_one_maker_share_a_family(one, other, maker):
    assert family(one) == family(other) == family(maker) == maker


def test_the_server_tells_the_version_behind_an_alias_and_the_family_of_a_deployment():
    with serve("pass") as server:
        server.model = "claude-sonnet-5-20270101"
        with pytest.warns(jk.JudgekitWarning, match="Name openai/claude-sonnet-5-20270101"):
            judge_at(server, "openai/claude-sonnet-5").run(RUBRIC, [CASE])
        assert judge_at(server, "azure/prod-001").run(RUBRIC, [CASE]).judge.family == "anthropic"
        declared = judge_at(server, "azure/prod-001", family="qwen")
        assert declared.run(RUBRIC, [CASE]).judge.family == "qwen"


@pytest.mark.parametrize(
    ("model", "temperature"),
    [
        (EXAMPLE_MODEL, 0),
        ("openai/gpt-5.2-2025-12-11", 0),
        ("openai/gpt-5.2-pro", None),
        ("openai/gpt-5.5", None),
        ("openai/gpt-6-sol", None),
        ("ollama/gpt-oss:20b", 0),
        ("openrouter/anthropic/claude-sonnet-5", None),
        ("gemini/gemini-3-pro", None),
        ("gemini/gemini-2.5-flash", 0),
    ],
)
def test_a_new_judge_has_a_temperature_only_where_it_suits_the_model(model, temperature):
    golden = make_set([{"id": "1", "output": "Hello."}])
    assert jk.new_judge(golden.path, "mine", model=model).settings.temperature == temperature
