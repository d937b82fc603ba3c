"""Runs among faults, kills, interrupts and other processes."""

import json
import random
import signal
import sys
import threading
from collections import Counter
from itertools import count

import pytest

from tests.judging.support import (
    MODEL,
    RUBRIC,
    choice,
    command,
    judge_at,
    number_in,
    numbered,
    said,
    wait_until,
    write_judge,
)
from tests.provider import Fault, error, serve
from tests.support import make_set, read_lines

AT_ONCE = {"retry-after-ms": "1"}
FAULTS = [
    error(429, headers=AT_ONCE),
    error(500, headers=AT_ONCE),
    Fault.RESET,
    Fault.HANG,
    Fault.CUT,
]


def truth(number):
    return "pass" if number % 3 else "fail"


def right(body):
    """An answer that shows which case it belongs to."""
    return said(truth(number_in(body)), explanation=f"c{number_in(body)}")


def assert_each_has_its_own(verdicts, amount):
    found = [(each["case"], each["explanation"], each["score"]) for each in verdicts]
    assert found == [(f"c{number}", f"c{number}", truth(number)) for number in range(amount)]


class Unreliable:
    """Fails 30% of the calls. Which ones depends on the case and its attempt, not on timing."""

    def __init__(self, faults):
        self.faults, self.attempts, self.answered, self.failed = faults, Counter(), [], []

    def __call__(self, body):
        number = number_in(body)
        self.attempts[number] += 1
        chance = random.Random(f"{number} {self.attempts[number]}")
        if chance.random() < 0.3:
            self.failed.append(chance.choice(self.faults))
            return self.failed[-1]
        self.answered.append(number)
        return right(body)


def run_command(server, amount, **settings):
    """The arguments of a `judgekit run` on that many numbered cases."""
    golden = make_set([case.model_dump(exclude_none=True) for case in numbered(amount)])
    judge = write_judge("mock.toml", model=MODEL, base_url=server.url, **settings)
    return "run", golden.path, judge, "--json", "--out"


def finished(child):
    out, err = child.communicate(timeout=240)
    assert child.returncode == 0, err
    return json.loads(out)


@pytest.mark.slow
def test_faults_lose_duplicate_and_misattribute_nothing():
    provider = Unreliable([*FAULTS, choice(said("pass"), "length")])
    with serve(provider) as server:
        judge = judge_at(server, concurrency=32, timeout=1, retries=20)
        run = judge.run(RUBRIC, numbered(1000))
        assert {each.problem[:9] for each in run.verdicts if not each.score} == {"truncated"}
        while run.unscored:
            cut_off, run = run.unscored, judge.run(RUBRIC, numbered(1000))
            assert run.usage.cached == 1000 - cut_off
    assert_each_has_its_own(read_lines(run.save("verdicts.jsonl")), 1000)
    assert all(provider.failed.count(fault) > 40 for fault in provider.faults)
    # On a busy machine, a good answer can miss so short a timeout and be asked for again.
    assert len(provider.answered) <= 1020


@pytest.mark.slow
def test_after_a_kill_a_rerun_pays_only_for_unfinished_calls():
    provider = Unreliable(FAULTS)
    with serve(provider) as server:
        arguments = run_command(server, 1000, concurrency=32, timeout=1, retries=20)
        with command(*arguments, "verdicts.jsonl") as child:
            wait_until(lambda: len(provider.answered) >= 500 or child.poll() is not None, 240)
        assert child.returncode != 0, "it finished before the kill"
        server.reply, paid = right, set(provider.answered)
        write_judge("mock.toml", model=MODEL, base_url=server.url)
        with command(*arguments, "verdicts.jsonl") as child:
            result = finished(child)
    assert_each_has_its_own(read_lines("verdicts.jsonl"), 1000)
    assert result["calls"] == 1000 - result["cached"]
    # Only an answer that was on its way to one of the 32 workers can be lost.
    assert len(paid) - 32 <= result["cached"] <= len(paid) < 1000


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_an_interrupt_waits_for_no_hung_call_and_keeps_every_finished_one(cli):
    calls = count()
    with serve(lambda body: right(body) if next(calls) < 30 else Fault.HANG) as server:
        arguments = run_command(server, 50, concurrency=4)
        with command(*arguments, "verdicts.jsonl") as child:
            wait_until(lambda: len(server.requests) == 34)
            child.send_signal(signal.SIGINT)
            _, err = child.communicate(timeout=30)
        assert (child.returncode, "Traceback" in err) == (130, False)
        server.reply = right
        result = cli(*arguments, "verdicts.jsonl").json
    assert (result["cached"], result["calls"]) == (30, 20)
    assert_each_has_its_own(read_lines("verdicts.jsonl"), 50)


@pytest.mark.slow
def test_two_processes_share_a_cache(cli):
    both_running, calls = threading.Barrier(2, timeout=60), count()

    def reply(body):
        if next(calls) < 2:  # Each process opens with a single call.
            both_running.wait()
        return right(body)

    with serve(reply) as server:
        arguments = run_command(server, 300)
        with command(*arguments, "one.jsonl") as one, command(*arguments, "two.jsonl") as two:
            assert finished(one)["unscored"] == finished(two)["unscored"] == 0
        assert cli(*arguments, "three.jsonl").json["cached"] == 300
    for name in ("one", "two", "three"):
        assert_each_has_its_own(read_lines(f"{name}.jsonl"), 300)


@pytest.mark.slow
def test_runs_in_successive_cells_of_a_real_kernel_patch_nothing():
    import nbformat
    from nbclient import NotebookClient

    with serve("pass") as server:
        cells = [
            "import asyncio\n"
            "def state():\n"
            "    loop = asyncio.get_running_loop()\n"
            "    return asyncio.run, asyncio.Task, loop, type(loop).run_until_complete\n"
            "before = state()",
            "import judgekit as jk\n"
            f"judge = jk.Judge.create({MODEL!r}, base_url={server.url!r})\n"
            f"rubric = jk.Rubric.model_validate({RUBRIC.model_dump()!r})\n"
            "cases = [jk.Case(id=number, output=number) for number in range(3)]",
            *["[each.score for each in judge.run(rubric, cases, cache=False).verdicts]"] * 2,
            "state() == before",
        ]
        notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
        NotebookClient(notebook, timeout=120, kernel_name="python3").execute()
    results = [cell.outputs[-1].data["text/plain"] for cell in notebook.cells[2:]]
    assert results == ["['pass', 'pass', 'pass']", "['pass', 'pass', 'pass']", "True"]
    assert len(server.requests) == 6
    assert "0/3" in str(notebook.cells[2].outputs[0]), "the progress bar"
