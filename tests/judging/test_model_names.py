"""What is read from a model's name, and from the name that its server reports."""

import re
import warnings

import pytest

import judgekit as jk
from judgekit.judging.model_names import EXAMPLE_MODEL, alias_warning, family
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
        ("openai/gpt-4.1", True),
        ("openai/gpt-5.4", True),
        ("openai/gpt-4-0613", False),
        ("openai/gpt-4-8192", True),
        ("ollama/llama3:latest", True),
        ("ollama/llama3:8b", False),
        # These have no dated name to ask for.
        ("openai/gpt-5.6", False),
        ("openai/gpt-6-sol", False),
        ("gemini/gemini-2.5-flash", False),
        ("vllm/Qwen/Qwen3-8B", False),
        ("azure/gpt-4o", False),
        ("local/google/flan-t5-base", False),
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
        ("azure/o3-mini", "gpt-5.4", "openai"),
        ("openai/Qwen2.5-7B", "qwq", "qwen"),
        ("ollama/llama3:8b", "vicuna", "meta"),
        ("ollama/Ours", "ours", "ours"),
        ("fable-5", "claude-mythos-5", "anthropic"),
    ],
)
def test_models_of_one_maker_share_a_family(one, other, maker):
    assert family(one) == family(other) == family(maker) == maker


def test_the_server_tells_the_version_behind_an_alias_and_the_family_of_a_deployment():
    with serve("pass") as server:
        server.model = "claude-sonnet-5-20270101"
        with pytest.warns(jk.JudgekitWarning, match="openai/claude-sonnet-5-20270101"):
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
    assert jk.Judge.create(model).settings.temperature == temperature
    assert jk.Judge.create(model, temperature=None).settings.temperature is None


@pytest.mark.parametrize(
    ("asked", "answered", "is_other"),
    [
        ("openai/gpt-5.4-2026-03-05", "gpt-5.4-mini-2026-03-05", True),
        ("openai/gpt-5.4-2026-03-05", "gpt-5.4-2026-06-01", True),
        ("openai/qwen3:32b", "qwen3:8b", True),
        ("openrouter/qwen/qwen3-8b:free", "qwen/qwen3-8b", False),
        ("lmstudio/qwen3-8b", "gemma-3-4b", True),
        ("openrouter/openai/gpt-5.4-2026-03-05", "openai/gpt-5.4", False),
        ("openrouter/anthropic/claude-sonnet-4.5", "anthropic/claude-4.5-sonnet-20250929", False),
        ("gemini/gemini-2.5-flash", "models/gemini-2.5-flash", False),
        ("azure/prod", "gpt-5.4-2026-03-05", False),
    ],
)
def test_an_answer_by_another_model_gives_a_warning(asked, answered, is_other):
    with serve("pass") as server, warnings.catch_warnings(record=True, action="always") as warned:
        server.model = answered
        judge_at(server, asked).run(RUBRIC, [CASE])
    assert (
        any(re.search(f"{asked} .* {answered} ", str(each.message)) for each in warned) is is_other
    )
