"""Modes, the cache, cost controls and what a run reports."""

import json
import os
import sqlite3
import subprocess
import sys
import threading
import warnings
from collections import Counter
from datetime import timedelta
from pathlib import Path

import pytest
import time_machine

import judgekit as jk
from judgekit.advice import in_terminal, option
from judgekit.files import now
from judgekit.judging.runner import Budget, Plan, in_parallel, sample_over_tags
from judgekit.judging.runs import store_run, stored_run
from tests.judging.support import (
    CASE,
    MODEL,
    PAIRS,
    RUBRIC,
    choice,
    judge_at,
    judged,
    number_in,
    numbered,
    rubric_of,
    said,
    scores,
    shown,
    write_judge,
)
from tests.provider import error, in_turn, prompt_of, serve
from tests.support import make_set, read_lines

PAIR = jk.Case(id="1", output="Good.", output_b="Bad.")


def test_each_criterion_gets_a_call_and_a_stored_verdict_holds_all_that_it_rests_on():
    quality = RUBRIC["quality"].model_dump()
    rubric = jk.Rubric(criteria={"first": quality, "second": quality})
    reply = said("pass", explanation="Fine.", quote="at nine")
    with serve(lambda body: reply if "Criterion: first" in prompt_of(body) else "fail") as server:
        server.model = "mock-real"
        run = judge_at(server).run(rubric, [CASE])
    first, second = read_lines(run.save("verdicts.jsonl"))
    expected = {
        "format": 1,
        "case": "one",
        "criterion": "first",
        "output": CASE.output,
        "score": "pass",
        "problem": None,
        "explanation": "Fine.",
        "raw": reply,
        "quote": "at nine",
        "quote_found": True,
        "input_tokens": 200,
        "output_tokens": 40,
        "requested_model": MODEL,
        "reported_model": "mock-real",
        "prompt_version": "default-1",
    }
    assert first.items() >= expected.items()
    assert first["time"] > "2026"
    assert (second["criterion"], second["score"]) == ("second", "fail")
    assert first["fingerprint"] == run.judge.criteria["first"].fingerprint != second["fingerprint"]
    assert jk.Run.load("verdicts.jsonl") == run
    assert run.frame()["score"].tolist() == ["pass", "fail"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format":1', '"format":3', "line 1: .*format 3"),
        ('"fingerprint":"', '"fingerprint":"x', "verdicts.jsonl.*run.json"),
        ("}", "", "line 1"),
    ],
)
def test_a_damaged_verdict_file_is_refused(old, new, message):
    path = jk.Judge.from_function(lambda *_: "pass").run(RUBRIC, [CASE]).save("verdicts.jsonl")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(jk.InputError, match=message):
        jk.Run.load(path)


@pytest.mark.parametrize(
    ("rubric", "cases", "options", "message"),
    [
        (RUBRIC, [CASE, CASE], {}, "'one'"),
        (RUBRIC, [], {}, "no cases"),
        (PAIRS, [CASE], {}, "'one'.*output_b"),
        (rubric_of(mode="reference"), [CASE], {}, "'one'.*reference"),
        (RUBRIC, [CASE], {"repeats": 0}, "repeats"),
        (RUBRIC, [CASE], {"sample": 0}, "sample"),
    ],
)
def test_bad_input_is_refused_before_any_call(rubric, cases, options, message):
    with serve("pass") as server, pytest.raises(jk.InputError, match=message):
        judge_at(server).run(rubric, cases, **options)
    assert server.requests == []


@pytest.mark.parametrize(
    ("good_first", "bad_first", "score", "orders"),
    [
        ("a", "b", "a", ["a", "a"]),
        ("b", "a", "b", ["b", "b"]),
        ("tie", "tie", "tie", ["tie", "tie"]),
        ("a", "a", "tie", ["a", "b"]),
        ("a", "tie", "tie", ["a", "tie"]),
        ("a", "Hard to say.", None, ["a", None]),
        ("Hard to say.", "a", None, [None, "b"]),
    ],
)
def test_a_pair_is_judged_in_both_orders(good_first, bad_first, score, orders):
    replies = {"Good.": good_first, "Bad.": bad_first}
    verdict, _ = judged(lambda body: replies[shown(body, "output_a")], PAIR, PAIRS)
    assert (verdict.score, [answer.score for answer in verdict.orders]) == (score, orders)
    assert verdict.flipped == (score == "tie" and orders != ["tie", "tie"])
    assert bool(verdict.problem) == (score is None)
    assert verdict.input_tokens == 400


def test_calls_run_as_many_at_once_as_asked():
    together = threading.Barrier(5, timeout=20)

    def reply(_):
        if len(server.requests) > 1:
            together.wait()
        return "pass"

    with serve(reply) as server:
        assert judge_at(server, concurrency=5, retries=0).run(RUBRIC, numbered(11)).unscored == 0


def test_a_rerun_makes_no_call_and_gives_the_same_verdicts():
    with serve(in_turn("pass", "fail")) as server:
        first, again = (judge_at(server).run(RUBRIC, numbered(3)) for _ in range(2))
    assert again.verdicts == first.verdicts
    assert (len(server.requests), again.usage.calls, again.usage.cached) == (3, 0, 3)


def test_cases_with_the_same_texts_share_a_call():
    with serve("pass") as server:
        run = judge_at(server).run(RUBRIC, [CASE, jk.Case(id="two", output=CASE.output)])
    assert ([verdict.case for verdict in run.verdicts], run.usage.calls) == (["one", "two"], 1)


def test_the_cache_tells_endpoints_and_whole_requests_apart():
    with serve("pass") as server:
        changes = [
            {},
            {"base_url": f"{server.origin}/other"},
            {"model": "openai/mock-2026-02-02"},
            {"temperature": 0},
            {"api_version": "2"},
            {"guidance": "Be strict."},
            {"extra": {"schema": {"explanation": 1, "score": 1}}},
            {"extra": {"schema": {"score": 1, "explanation": 1}}},
        ]
        for change in [*changes, {"concurrency": 2, "name": "renamed"}]:
            judge_at(server, **change).run(RUBRIC, [CASE])
    assert len(server.requests) == len(changes)


@pytest.mark.parametrize("failure", ["Hard to say.", choice("pass", "length"), error(422)])
def test_a_failure_is_never_cached(failure):
    with serve(in_turn(failure, "pass")) as server:
        runs = [judge_at(server).run(RUBRIC, [CASE]) for _ in range(2)]
    assert list(map(scores, runs)) == [[None], ["pass"]]


@pytest.mark.parametrize(("fresh", "score", "calls"), [("fail", "fail", 2), ("Unsure.", None, 3)])
def test_bypassing_the_cache_asks_again_and_the_old_answer_never_returns(fresh, score, calls):
    with serve(in_turn("pass", fresh)) as server:
        runs = [judge_at(server).run(RUBRIC, [CASE], cache=use) for use in (True, False, True)]
    assert (list(map(scores, runs)), len(server.requests)) == ([["pass"], [score], [score]], calls)


def test_a_damaged_cache_says_that_it_can_be_deleted():
    Path(".judgekit").mkdir()
    Path(".judgekit/cache.sqlite").write_text("not a database " * 99)
    with pytest.raises(jk.InputError, match=r"cache.sqlite.*delete"):
        judged("pass")


def test_repeats_are_separate_calls_and_separately_cached():
    with serve(in_turn("pass", "fail", "pass")) as server:
        judge = judge_at(server, concurrency=1)
        runs = [judge.run(RUBRIC, [CASE], repeats=repeats) for repeats in (3, 3, 5)]
    assert [run.usage.calls for run in runs] == [3, 0, 2]
    assert runs[0].verdicts[0].repeats == runs[1].verdicts[0].repeats == ["pass", "fail", "pass"]
    assert [run.self_agreement("quality") for run in runs] == pytest.approx([2 / 3, 2 / 3, 4 / 5])


def test_a_repeated_pair_is_reconciled_each_time():
    with serve(in_turn("a", "b", "a", "a")) as server:
        [verdict] = judge_at(server, concurrency=1).run(PAIRS, [PAIR], repeats=2).verdicts
    assert (verdict.score, verdict.repeats) == ("a", ["a", "tie"])


def test_a_sample_is_seeded_and_spread_over_tags():
    tags = ["common"] * 80 + ["usual"] * 19 + ["rare"]
    cases = [jk.Case(id=number, output="x", tags=tag) for number, tag in enumerate(tags)]
    samples = [sample_over_tags(cases, 20, seed) for seed in range(10)]
    for sample in samples:
        spread = Counter(case.tags[0] for case in sample)
        assert (spread.total(), spread["common"]) == (20, 16)
        assert 3 <= spread["usual"] <= 4
    assert samples[0] != samples[1]
    assert sample_over_tags(cases[::-1], 20, 0) == samples[0][::-1]


@pytest.mark.parametrize(("sample", "calls", "drawn_from"), [(3, 3, 10), (99, 10, None)])
def test_a_run_says_when_it_is_a_sample(sample, calls, drawn_from):
    with serve("pass") as server:
        run = judge_at(server).run(RUBRIC, iter(numbered(10)), sample=sample)
    assert (len(run.verdicts), len(server.requests), run.sampled_from) == (calls, calls, drawn_from)


def test_a_dry_run_shows_the_exact_prompt_and_counts_only_what_is_not_cached():
    cases = [jk.Case(id=number, output=str(number) * 396, output_b="abcd") for number in range(3)]
    with serve("a") as server:
        prices = {"input": 1000, "output": 10_000}
        judge = judge_at(server, prompt="{{output}}{{output_b}}", prices=prices, concurrency=1)
        judge.run(PAIRS, cases[:1])
        plan = judge.edited(api_key_env="UNSET_API_KEY").plan(PAIRS, cases)
        assert judge.plan(PAIRS, cases, cache=False, repeats=2).calls == 12
    assert plan.prompts == {"quality": prompt_of(server.requests[0])}
    assert (len(server.requests), plan.calls, plan.cached) == (2, 4, 2)
    assert (plan.input_tokens, plan.output_tokens, plan.cost) == (400, 400, pytest.approx(4.4))
    assert "$4.4000" in str(plan)


def test_a_plan_shows_each_criterions_prompt_in_order_and_passes_over_a_crashed_first_case():
    quality = RUBRIC["quality"].model_dump()
    rubric = jk.Rubric(criteria={"first": quality, "second": quality})
    crashed = jk.Case(id="down", output="", error="Timeout")
    plan = jk.Judge.create(MODEL).plan(rubric, [crashed, *numbered(2)], repeats=2)
    assert (list(plan.prompts), plan.calls) == (["first", "second"], 8)
    assert all("Reply 0." in prompt for prompt in plan.prompts.values())


def test_the_cap_on_calls_holds_and_all_that_was_paid_for_is_kept():
    with serve("pass") as server:
        judge = judge_at(server, concurrency=16)
        with pytest.raises(jk.RunStoppedError) as stop:
            judge.run(RUBRIC, numbered(50), max_calls=20)
        assert (stop.value.reason.facts, len(server.requests)) == ({"max_calls": 20}, 20)
        assert judge.run(RUBRIC, numbered(50), max_calls=30).usage.cached == 20


def test_retries_count_against_the_cap():
    with serve(error(500)) as server, pytest.raises(jk.RunStoppedError):
        judge_at(server).run(RUBRIC, [CASE], max_calls=3)
    assert len(server.requests) == 3


def test_money_counts_unreadable_replies_but_not_cached_ones():
    with serve(lambda body: "Hard to say." if number_in(body) == 2 else "pass") as server:
        judge = judge_at(server, prices={"input": 2, "output": 10})
        judge.run(RUBRIC, numbered(1))
        run = judge.run(RUBRIC, numbered(3))
    assert tuple(run.usage.model_dump().values()) == pytest.approx((2, 1, 400, 80, 0.0016))
    assert [verdict.cost for verdict in run.verdicts] == pytest.approx([0.0008] * 3)


def test_a_run_warns_once_of_an_alias_and_not_of_a_pinned_model():
    with serve("pass") as server, warnings.catch_warnings(record=True, action="always") as warned:
        for model in (MODEL, "openai/gpt-4o"):
            judge_at(server, model).run(RUBRIC, numbered(3))
    [warning] = (each for each in warned if each.category is jk.JudgekitWarning)
    assert "openai/gpt-4o" in str(warning.message)
    assert warning.filename == __file__


@pytest.mark.parametrize(("cases", "repeats"), [(2, 1), (1, 2)])
def test_a_run_warns_when_two_models_answered(cases, repeats):
    with serve("pass") as server:
        server.model = "old"
        judge_at(server).run(RUBRIC, numbered(1))
        server.model = "new"
        with pytest.warns(jk.JudgekitWarning, match="new, old"):
            judge_at(server).run(RUBRIC, numbered(cases), repeats=repeats)


def test_another_model_than_the_expected_one_stops_the_run_even_if_cached():
    with serve("pass") as server:
        judge, server.model = judge_at(server), "new"
        judge.run(RUBRIC, numbered(3))
        with pytest.raises(jk.CertificateError, match=r"new.* old"):
            judge.run(RUBRIC, numbered(3), expect_models=["old"])
        server.model = "old"
        assert judge.run(RUBRIC, numbered(3), expect_models=["old"]).models == {MODEL: ["old"]}


@pytest.mark.parametrize(("terminal", "wanted"), [(True, True), (True, False), (False, True)])
def test_progress_shows_only_in_a_terminal_and_on_standard_error(
    monkeypatch, capsys, terminal, wanted
):
    monkeypatch.setattr("sys.stderr.isatty", lambda: terminal)
    monkeypatch.setitem(sys.modules, "ipykernel", sys)  # As after a report; that is no notebook.
    jk.Judge.from_function(lambda *_: "pass").run(RUBRIC, numbered(3), progress=wanted)
    out, err = capsys.readouterr()
    assert (out, "3/3" in err) == ("", terminal and wanted)


def test_plans_add_up_to_what_their_runs_then_do():
    with serve("pass") as server:
        runs = [
            (judge_at(server), numbered(10), {"sample": 3, "repeats": 2}),
            (judge_at(server, guidance="Mind."), numbered(5), {"repeats": 2}),
        ]

        def plan():
            return sum((judge.plan(RUBRIC, cases, **o) for judge, cases, o in runs), Plan())

        assert (plan().calls, len(server.requests)) == (16, 0)
        assert [judge.run(RUBRIC, cases, **o).usage.calls for judge, cases, o in runs] == [6, 10]
    assert (len(server.requests), plan().calls, plan().cached) == (16, 0, 16)
    assert plan().destinations == (f"{MODEL} at {server.url}/chat/completions",)
    assert server.url in str(plan())


def test_runs_that_are_given_one_budget_share_its_cap():
    with serve("pass") as server:
        budget = Budget(6)
        judge_at(server).run(RUBRIC, numbered(4), max_calls=budget)
        with pytest.raises(jk.RunStoppedError) as stop:
            judge_at(server, guidance="Mind.").run(RUBRIC, numbered(4), max_calls=budget)
    assert (stop.value.reason.code, len(server.requests)) == ("out_of_calls", 6)


def test_a_run_that_discards_old_answers_goes_on_where_the_cap_stopped_it():
    with serve("pass") as server:
        judge, moment = judge_at(server), now() - timedelta(days=1)
        with time_machine.travel(moment - timedelta(days=1)):
            judge.run(RUBRIC, numbered(6))
        options = {"max_calls": 4, "not_before": moment}
        assert judge.plan(RUBRIC, numbered(6), **options).calls == 6
        with pytest.raises(jk.RunStoppedError):
            judge.run(RUBRIC, numbered(6), **options)
        run = judge.run(RUBRIC, numbered(6), **options)
    assert (run.usage.calls, run.usage.cached, len(server.requests)) == (2, 4, 12)
    assert min(verdict.time for verdict in run.verdicts) > moment


def test_an_unexpected_model_costs_one_call():
    with serve("pass") as server, pytest.raises(jk.CertificateError) as stop:
        judge_at(server).run(RUBRIC, numbered(20), expect_models=["another"])
    assert (stop.value.reason.code, len(server.requests)) == ("unexpected_model", 1)


def test_a_misspelt_option_is_refused():
    judge = jk.Judge.from_function(lambda *_: "pass")
    with pytest.raises(jk.InputError, match=r"'sampel'.*'sample'"):
        judge.plan(RUBRIC, [CASE], sampel=1)
    with pytest.raises(TypeError, match="sampel"):
        judge.run(RUBRIC, [CASE], sampel=1)


def test_a_sample_is_the_same_for_the_same_outputs_and_fresh_for_others():
    def sampled(release, order=1, **options):
        cases = [jk.Case(id=n, output=f"Release {release}, reply {n}.") for n in range(100)]
        run = jk.Judge.from_function(lambda *_: "pass").run(
            RUBRIC, cases[::order], sample=10, **options
        )
        return frozenset(verdict.case for verdict in run.verdicts)

    assert sampled(0) == sampled(0, order=-1)
    assert len({sampled(release) for release in range(10)}) == 10
    assert len({sampled(release, seed=0) for release in range(10)}) == 1


def test_a_crashed_case_costs_no_call_and_is_unscored():
    crashed = jk.Case(id="down", output="", error="Timeout for jo@example.com")
    with serve("pass") as server:
        judge = judge_at(server)
        assert judge.plan(RUBRIC, [crashed, CASE]).calls == 1
        run, alone = judge.run(RUBRIC, [crashed, CASE]), judge.run(RUBRIC, [crashed])
    assert [(v.score, v.problem) for v in run.verdicts] == [(None, "crashed"), ("pass", None)]
    assert (scores(alone), len(server.requests)) == ([None], 1)


@pytest.mark.slow
def test_a_later_run_leaves_the_verdicts_on_an_earlier_file(cli):
    golden = make_set([CASE.model_dump(exclude_none=True)])
    for name, cases in (("all.jsonl", numbered(30)), ("few.jsonl", numbered(3))):
        Path(name).write_text("".join(case.model_dump_json() + "\n" for case in cases))
    with serve("pass") as server:
        write_judge(golden.path / "judges/mock.toml", model=MODEL, base_url=server.url)
        for words in (["all.jsonl"], ["few.jsonl"], ["all.jsonl", "--sample", 5]):
            assert cli("run", golden.path, "mock", "--cases", *words).code == 0
        cli("run", golden.path, "mock")
    found = (stored_run(golden.name, "mock", jk.read_cases(f)) for f in ("all.jsonl", "few.jsonl"))
    assert [len(run.verdicts) for run in found] == [30, 3]


def test_only_the_runs_on_the_last_three_files_are_kept():
    judge = jk.Judge.from_function(lambda *_: "pass", name="mine")
    for size in range(1, 7):
        latest = store_run(judge.run(RUBRIC, numbered(size)), "set", numbered(size))
        for file in latest.parent.iterdir():  # A file system's clock can be coarse.
            os.utime(file, (0, file.stat().st_mtime - 60))
    found = [len(stored_run("set", "mine", numbered(size)).verdicts) for size in range(1, 7)]
    assert (found, len(list(latest.parent.iterdir()))) == ([6, 6, 6, 4, 5, 6], 8)


def test_repeats_of_a_function_file_share_one_load_of_it():
    Path("coin.py").write_text(
        "sides = iter(['pass', 'fail'] * 9)\ndef judge(*_):\n    return next(sides)\n"
    )
    run = jk.Judge.create("python/coin.py:judge").run(RUBRIC, [CASE], repeats=3)
    assert run.verdicts[0].repeats == ["pass", "fail", "pass"]


@pytest.mark.slow
def test_the_run_command_loads_no_pandas():
    golden = make_set([CASE.model_dump(exclude_none=True)])
    with serve("pass") as server:
        judge = write_judge("mock.toml", model=MODEL, base_url=server.url)
        line = [sys.executable, "-X", "importtime", "-m", "judgekit", "run", golden.path, judge]
        done = subprocess.run([*line, "--json"], capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (json.loads(done.stdout)["calls"], "httpx" in loaded) == (1, True)
    assert not loaded & {"pandas", "numpy", "matplotlib"}


@pytest.mark.parametrize("has_count", [True, False])
def test_a_verdict_file_that_was_cut_short_is_refused(has_count):
    with serve(in_turn(error(500), "pass")) as server:
        path = judge_at(server).run(RUBRIC, numbered(3)).save("verdicts.jsonl")
    if not has_count:
        card = Path("verdicts.run.json")
        card.write_text(json.dumps(json.loads(card.read_text()) | {"verdicts": None}))
    assert len(jk.Run.load(path).verdicts) == 3
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:2]))
    with pytest.raises(jk.InputError, match=r"verdicts.jsonl.* 2 "):
        jk.Run.load(path)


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


@pytest.mark.parametrize("line_end", [b"\r", b"\r\n", b"\n\n"])
def test_verdicts_load_with_any_line_ends(line_end):
    cases = [CASE, jk.Case(id="two", output="One\u2028two\r")]
    run = jk.Judge.from_function(lambda *_: "pass").run(RUBRIC, cases)
    path = run.save("verdicts.jsonl")
    path.write_bytes(path.read_bytes().replace(b"\n", line_end))
    assert jk.Run.load(path) == run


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
