"""A real Ollama, which .ci/ollama installs, with a tiny model that obeys a schema and no more."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import suppress

import httpx
import pytest
from huggingface_hub import snapshot_download

import judgekit as jk
from tests.judging.support import CASE, RUBRIC, absent, wait_until
from tests.support import PROJECT, make_set

pytestmark = pytest.mark.slow

PROGRAM = PROJECT / ".tools/ollama/bin/ollama"
NAME = "smol:135m-2024-10-31"
STYLES = ("ollama", "openai", "anthropic")
YES_OR_NO = """
[criteria.quality]
definition = "The answer to the question is yes."
levels = {no = "It is no.", yes = "It is yes."}
"""


def answers(url):
    with suppress(httpx.TransportError):
        return httpx.get(url).is_success


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    """The address of a server of our own that holds the model."""
    if not PROGRAM.exists():
        absent("Ollama is not installed: run .ci/ollama")
    weights = snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        allow_patterns=["*.json", "model.safetensors"],
        ignore_patterns=["*/*"],
    )
    home = tmp_path_factory.mktemp("ollama")
    # Ollama refuses links that leave the folder, which is what a Hugging Face snapshot holds.
    shutil.copytree(weights, home / "weights")
    (home / "Modelfile").write_text("FROM ./weights\n")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        url = f"http://127.0.0.1:{spare.getsockname()[1]}"
    own = {"HOME": str(home), "OLLAMA_MODELS": str(home / "models"), "OLLAMA_HOST": url}
    options = {"env": {"PATH": os.environ["PATH"], "OLLAMA_NO_CLOUD": "1", **own}, "cwd": home}
    with (
        (home / "server.log").open("wb") as log,
        subprocess.Popen([PROGRAM, "serve"], stdout=log, stderr=log, **options) as server,
    ):
        try:
            wait_until(lambda: answers(url))
            create = [PROGRAM, "create", NAME, "--quantize", "q8_0"]
            subprocess.run(create, check=True, timeout=300, **options)
            yield url
        finally:
            server.terminate()
    shutil.rmtree(home)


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
    with pytest.raises(jk.RunStoppedError, match="No such model"):
        judge_in(ollama, provider, "absent").run(RUBRIC, [CASE])


def test_an_oversized_prompt_is_refused_and_not_cut(ollama):
    case = jk.Case(id="1", output="Ice is hot. " * 4000)
    [verdict] = judge_in(ollama, "ollama").run(RUBRIC, [case]).verdicts
    assert verdict.problem.startswith("too long: HTTP 400")
