"""A real Ollama, which .ci/ollama installs, with a tiny model that obeys a schema and no more."""

import json

import httpx
import pytest

import judgekit as jk
from tests.judging.real_servers import NAME
from tests.judging.support import CASE, RUBRIC
from tests.support import make_set

pytestmark = pytest.mark.slow

STYLES = ("ollama", "openai", "anthropic")
YES_OR_NO = """
[criteria.quality]
definition = "The answer to the question is yes."
levels = {no = "It is no.", yes = "It is yes."}
"""


@pytest.fixture
def ollama(real_ollama):
    return real_ollama.url


def judge_in(url, provider, name=NAME, **settings):
    return jk.Judge.create(f"{provider}/{name}", base_url=f"{url}/v1", temperature=0, **settings)


def calibrated(url, provider, **settings):
    cases = [{"id": "1", "output": "Is the sky blue?"}, {"id": "2", "output": "Is ice hot?"}]
    golden = make_set(cases, {"first": ["yes", "no"]}, rubric=YES_OR_NO)
    run = judge_in(url, provider, max_tokens=200, **settings).run(golden.rubric, golden.cases)
    figures = jk.calibrate(golden, run).to_dict()["criteria"]["quality"]
    assert (figures["n"], figures["scored"]) == (2, 2), run.verdicts
    assert all(each.input_tokens > 10 and each.output_tokens > 0 for each in run.verdicts)
    return run


def test_the_native_api_obeys_the_schema_and_names_the_weights(ollama):
    run = calibrated(ollama, "ollama", evidence="none")
    [model] = httpx.get(f"{ollama}/api/tags").json()["models"]
    assert run.models == {f"ollama/{NAME}": [f"{NAME}@{model['digest'][:12]}"]}


def test_the_openai_style_obeys_the_schema(ollama):
    run = calibrated(ollama, "openai")
    assert [list(json.loads(each.raw)) for each in run.verdicts] == [
        ["explanation", "quote", "score"]
    ] * 2


def test_the_anthropic_style_gives_verdicts(ollama):
    # Ollama ignores the schema on this route, so the model is held to its first word instead.
    stops = {"stop_sequences": [",", "."]}
    run = calibrated(ollama, "anthropic", prompt="{{output}} Yes or no?", extra=stops)
    assert run.models == {f"anthropic/{NAME}": [NAME]}


@pytest.mark.parametrize("provider", STYLES)
def test_a_reply_at_the_token_limit_is_truncated(ollama, provider):
    [verdict] = judge_in(ollama, provider, max_tokens=2).run(RUBRIC, [CASE]).verdicts
    assert verdict.problem.startswith("truncated")


@pytest.mark.parametrize("provider", STYLES)
def test_an_unknown_model_stops_the_run(ollama, provider):
    with pytest.raises(jk.RunStoppedError, match=r"absent.*HTTP 404"):
        judge_in(ollama, provider, "absent").run(RUBRIC, [CASE])


def test_an_oversized_prompt_is_refused_and_not_cut(ollama):
    case = jk.Case(id="1", output="Ice is hot. " * 4000)
    [verdict] = judge_in(ollama, "ollama").run(RUBRIC, [case]).verdicts
    assert verdict.problem.startswith("too long: HTTP 400")


def test_a_prompt_that_the_compatible_route_cuts_is_unscored(ollama):
    case = jk.Case(id="1", output="Ice is hot. " * 4000)
    # The reply stops at its first token, to save time.
    judge = judge_in(ollama, "openai", extra={"stop": ["{"]})
    [verdict] = judge.run(RUBRIC, [case]).verdicts
    assert (verdict.cause, "HTTP" in verdict.problem) == ("too long", False), verdict


def test_the_probability_of_each_level_is_recorded(ollama):
    for verdict in calibrated(ollama, "ollama", evidence="none", probabilities=True).verdicts:
        assert sum(verdict.probabilities.values()) == pytest.approx(1, abs=1e-5)
        assert 0.5 <= verdict.probabilities[verdict.score] < 1
