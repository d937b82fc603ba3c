"""Real model servers on loopback ports, with a tiny model that obeys a schema and no more."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from tests.judging.support import absent, download, wait_until
from tests.support import PROJECT

NAME = "smol:135m-2024-10-31"


class Ollama(NamedTuple):
    url: str
    gguf: Path


@contextmanager
def start_ollama(home, model="HuggingFaceTB/SmolLM2-135M-Instruct"):
    program, port = _program("ollama", "ollama"), _spare_port()
    weights = download(model, ["*.json", "model.safetensors"])
    # Ollama refuses links that leave the folder, which is what a Hugging Face snapshot holds.
    shutil.copytree(weights, home / "weights")
    (home / "Modelfile").write_text("FROM ./weights\n")
    url = f"http://127.0.0.1:{port}"
    env = _environment(home) | {
        "OLLAMA_MODELS": str(home / "models"),
        "OLLAMA_HOST": url,
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_CONTEXT_LENGTH": "512",  # A cut prompt is then quick to read.
    }
    with _running([program, "serve"], url, home, env):
        create = [program, "create", NAME, "--quantize", "q8_0"]
        subprocess.run(create, check=True, timeout=300, env=env, cwd=home)
        show = [program, "show", "--modelfile", NAME]
        modelfile = subprocess.check_output(show, timeout=60, env=env, text=True)
        yield Ollama(url, Path(modelfile.partition("\nFROM ")[2].splitlines()[0]))
    shutil.rmtree(home)


@contextmanager
def start_llama_cpp(home, gguf, context=1024):
    program, port = _program("llama-cpp", "llama-server"), _spare_port()
    line = [program, "--model", gguf, "--host", "127.0.0.1", "--port", str(port), "--offline"]
    small = ["--ctx-size", str(context), "--parallel", "1", "--threads", "1"]
    url = f"http://127.0.0.1:{port}"
    with _running([*line, *small], f"{url}/health", home, _environment(home)):
        yield f"{url}/v1"


def _program(tool, name):
    program = PROJECT / ".tools" / tool / "bin" / name
    if not program.exists():
        absent(f"{name} is not installed: run .ci/{tool}")
    return program


def _spare_port():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return spare.getsockname()[1]


def _environment(home):
    return {"PATH": os.environ["PATH"], "HOME": str(home)}


@contextmanager
def _running(line, url, home, env):
    import httpx

    def answers():
        assert server.poll() is None, (home / "server.log").read_text()[-2000:]
        with suppress(httpx.TransportError):
            return httpx.get(url, trust_env=False).is_success

    with (
        (home / "server.log").open("wb") as log,
        subprocess.Popen(line, stdout=log, stderr=log, env=env, cwd=home) as server,
    ):
        try:
            wait_until(answers)
            yield
        finally:
            server.terminate()
