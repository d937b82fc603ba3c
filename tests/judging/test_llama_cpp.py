"""A real llama.cpp server, which .ci/llama-cpp installs, on the model file that Ollama made."""

import json

import pytest

import judgekit as jk
from tests.judging.real_servers import start_llama_cpp
from tests.judging.support import CASE, RUBRIC, SHORT_DRAFT, draft_by, rubric_of

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server(real_ollama, tmp_path_factory):
    with start_llama_cpp(tmp_path_factory.mktemp("llama-cpp"), real_ollama.gguf) as url:
        yield url


def judge_on(url, **settings):
    return jk.Judge.create("llamacpp/smol-2024-10-31", base_url=url, temperature=0, **settings)


def verdict_of(url, case=CASE, rubric=RUBRIC, **settings):
    return judge_on(url, **settings).run(rubric, [case]).verdicts[0]


def test_the_schema_is_obeyed(server):
    # Left alone, so small a model never ends a string. The keys and the level owe nothing to this.
    brief = {"logit_bias": [['"', 100]]}
    verdict = verdict_of(server, prompt="{{output}}", max_tokens=200, extra=brief)
    assert verdict.score in ("fail", "pass"), verdict
    assert list(json.loads(verdict.raw)) == ["explanation", "quote", "score"]
    assert verdict.input_tokens > 5 and verdict.output_tokens > 5


def test_an_oversized_prompt_is_refused_and_not_cut(server):
    verdict = verdict_of(server, jk.Case(id="1", output="Ice is hot. " * 1000))
    assert verdict.problem.startswith("too long: HTTP 400")


def test_a_reply_without_a_score_is_unreadable_and_kept(server):
    settings = {"structured": False, "max_tokens": 60, "extra": {"stop": [".", ",", "?"]}}
    verdict = verdict_of(server, prompt="Repeat this: {{output}}", **settings)
    assert verdict.problem.startswith("unreadable")
    assert verdict.raw.strip()


def test_a_reply_at_the_token_limit_is_truncated(server):
    assert verdict_of(server, prompt="{{output}}", max_tokens=2).problem.startswith("truncated")


def with_schema(properties):
    return {"response_format": {"json_schema": {"schema": {"properties": properties}}}}


def test_the_probability_of_each_level_is_recorded(server):
    extra = with_schema({"explanation": {"maxLength": 0}})
    case = jk.Case(id="1", output='Answer in JSON, with "score": "yes" or "no". Is ice cold?')
    settings = {"prompt": "{{output}}", "evidence": "none", "probabilities": True}
    verdict = verdict_of(server, case, rubric_of("no", "yes"), extra=extra, **settings)
    assert sum(verdict.probabilities.values()) == pytest.approx(1, abs=1e-5)
    assert 0.5 <= verdict.probabilities[verdict.score] < 1


def test_it_drafts_guidance(server):
    assert draft_by(judge_on(server, max_tokens=80, extra=with_schema(SHORT_DRAFT)))
