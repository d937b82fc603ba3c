import sqlite3
import time
from datetime import timedelta
from pathlib import Path

import pytest
import time_machine

import judgekit as jk
from judgekit.advice import in_terminal, option
from judgekit.files import now
from judgekit.judging import session
from judgekit.judging.jobs import Job
from judgekit.judging.options import Options
from judgekit.judging.parallel import in_parallel
from tests.judging.support import CASE, MODEL, RUBRIC, judge_at, numbered
from tests.provider import serve


def test_a_jobs_plan_is_what_its_runs_then_do():
    with serve("pass") as server:
        job = Job(Options(sample=3, repeats=2))
        first = job.add(judge_at(server), RUBRIC, numbered(10))
        second = job.add(judge_at(server, guidance="Mind."), RUBRIC, numbered(5), sample=None)
        assert (job.plan().calls, len(server.requests)) == (16, 0)
        assert [each.run().usage.calls for each in (first, second)] == [6, 10]
    assert (len(server.requests), job.plan().calls, job.plan().cached) == (16, 0, 16)


def test_a_jobs_runs_share_one_cap():
    with serve("pass") as server:
        job = Job(Options(max_calls=6))
        job.add(judge_at(server), RUBRIC, numbered(4)).run()
        with pytest.raises(jk.RunStoppedError, match="cap of 6 calls"):
            job.add(judge_at(server, guidance="Mind."), RUBRIC, numbered(4)).run()
    assert len(server.requests) == 6


def test_a_job_that_discards_old_answers_goes_on_where_the_cap_stopped_it():
    with serve("pass") as server:
        judge, moment = judge_at(server), now() - timedelta(days=1)
        with time_machine.travel(moment - timedelta(days=1)):
            judge.run(RUBRIC, numbered(6))

        def renewal():
            return Job(Options(max_calls=4, not_before=moment)).add(judge, RUBRIC, numbered(6))

        assert renewal().plan().calls == 6
        with pytest.raises(jk.RunStoppedError):
            renewal().run()
        assert renewal().plan().calls == 2
        run = renewal().run()
    assert (run.usage.calls, run.usage.cached, len(server.requests)) == (2, 4, 12)
    assert min(verdict.time for verdict in run.verdicts) > moment


def test_an_unexpected_model_costs_one_call_however_slowly_it_is_noticed(monkeypatch):
    is_expected = session.Session._is_expected
    monkeypatch.setattr(
        session.Session, "_is_expected", lambda *given: time.sleep(0.2) or is_expected(*given)
    )
    with serve("pass") as server, pytest.raises(jk.CertificateError):
        judge_at(server).run(RUBRIC, numbered(20), expect_models=["another"])
    assert len(server.requests) == 1


def test_workers_word_advice_as_their_caller_does():
    with in_terminal():
        assert set(in_parallel(option, ["max_calls"] * 4, 2)) == {"--max-calls"}


def test_a_full_disk_is_not_blamed_on_the_cache(monkeypatch):
    connect = sqlite3.connect

    def cramped(*arguments, **keywords):
        database = connect(*arguments, **keywords)
        database.execute("PRAGMA max_page_count = 2")
        return database

    monkeypatch.setattr(sqlite3, "connect", cramped)
    with serve("x" * 9000 + "\nScore: pass") as server, pytest.raises(jk.InputError) as refusal:
        judge_at(server).run(RUBRIC, [CASE])
    assert "disk has room" in str(refusal.value)
    assert "delete" not in str(refusal.value)


def test_a_merge_conflict_in_verdicts_is_named():
    path = jk.Judge.from_function(lambda *_: "pass").run(RUBRIC, [CASE]).save("verdicts.jsonl")
    line = path.read_text()
    path.write_text(f"{line}<<<<<<< HEAD\n{line}=======\n{line}>>>>>>> theirs\n")
    with pytest.raises(jk.MergeConflictError, match="line 2"):
        jk.Run.load(path)


def test_a_merge_conflict_in_a_prompt_is_named_but_an_underline_is_none():
    judge, path = jk.Judge.create(MODEL, prompt_file="prompt.txt"), Path("prompt.txt")
    path.write_text("Heading\n=======\n{{output}}\n")
    assert "=======" in judge.plan(RUBRIC, [CASE]).prompts["quality"]
    path.write_text("{{output}}\n<<<<<<< HEAD\nRight?\n=======\nTrue?\n>>>>>>> theirs\n")
    with pytest.raises(jk.MergeConflictError, match=r"prompt\.txt, line 2"):
        judge.plan(RUBRIC, [CASE])
