"""`judgekit run` against a bare httpx loop: python -m tests.benchmarks.run"""

import compileall
import json
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.benchmarks.judging import REPLY, RUN, make_workspace, measure, report
from tests.support import PROJECT

CALLS, DELAY, CONNECTIONS, ROUNDS = 2048, 0.2, 64, 3
PROVIDER = PROJECT.parent / "shared/tools/timed_provider.py"

# The least that any client must do: a client per worker, one TLS context, nothing stored.
BARE_LOOP = """
import asyncio, json, sys
import httpx

url, connections = sys.argv[1], int(sys.argv[2])
lines, tls = open("golden/replies/cases.jsonl", encoding="utf-8"), httpx.create_ssl_context()

async def work():
    async with httpx.AsyncClient(verify=tls, timeout=60) as client:
        for line in lines:
            body = {"model": "mock", "messages": [{"role": "user", "content": line}]}
            response = await client.post(url + "/chat/completions", json=body)
            json.loads(response.json()["choices"][0]["message"]["content"])["score"]

async def main():
    await asyncio.gather(*(work() for _ in range(connections)))

asyncio.run(main())
"""


@contextmanager
def timed_provider():
    line = [sys.executable, PROVIDER, "--reply", REPLY, "--delay", str(DELAY)]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}/v1"
        finally:
            server.terminate()


def one_round(url):
    """The bare loop, a fresh run and a cached one."""

    def checked(arguments, calls):
        measured = measure(arguments, folder)
        assert httpx.get(f"{url}/stats").json()["calls"] == calls
        return measured

    with tempfile.TemporaryDirectory() as folder:
        make_workspace(Path(folder), CALLS, url, CONNECTIONS)
        bare = checked(["-c", BARE_LOOP, url, str(CONNECTIONS)], CALLS)
        fresh, cached = checked(RUN, CALLS), checked(RUN, 0)
    assert json.loads(fresh.output)["unscored"] == json.loads(cached.output)["unscored"] == 0
    return bare, fresh, cached


def main():
    # As installing does, and did for httpx. PYTHONDONTWRITEBYTECODE would have each run compile it.
    compileall.compile_dir(PROJECT / "judgekit", quiet=1)
    with timed_provider() as url:
        rounds = [one_round(url) for _ in range(ROUNDS)]
    bare, fresh, cached = (sorted(each)[ROUNDS // 2] for each in zip(*rounds, strict=True))
    rows = [
        (
            name,
            f"{each.seconds:.2f}",
            f"{each.cpu:.2f}",
            f"{each.seconds / bare.seconds:.2f}",
            f"{each.megabytes:.0f}",
        )
        for name, each in (
            ("Bare httpx loop", bare),
            ("`judgekit run`", fresh),
            ("Cached rerun", cached),
        )
    ]
    report(
        f"{CALLS:,} calls of {DELAY} s over {CONNECTIONS} connections; the median of {ROUNDS}",
        ("Whole process", "Seconds", "CPU seconds", "Times the bare loop", "Peak MB"),
        rows,
        {
            "At most 1.1 times the bare loop": fresh.seconds <= 1.1 * bare.seconds,
            "Under 200 MB": fresh.megabytes < 200,
            "A cached rerun in a quarter of the time": cached.seconds
            <= min(bare, fresh).seconds / 4,
        },
    )


if __name__ == "__main__":
    main()
