"""Conversations from calibration to the gate."""

import json
import tomllib

import pytest

import judgekit as jk
from judgekit.copies import originals
from tests.conversations.chats import WHOLE, booking, chat, say
from tests.judges import write_judge
from tests.provider import prompt_of, serve
from tests.support import PAIRWISE, PASS_FAIL, make_set, write_lines

RULES = """
def judge(case, criterion):
    arguments = case.turns[2].calls[0].arguments
    return {"score": "pass" if "Monday" in arguments else "fail", "quote": arguments}
"""


def runs(good, bad, prefix="c"):
    """A run is good if the tool books the day that was asked for. The replies do not show it."""
    days = enumerate(["Monday"] * good + ["Tuesday"] * bad)
    return [
        {"id": f"{prefix}{n}", "traj": booking("Booked.", day, f"Book {prefix}{n} for Monday.")}
        for n, day in days
    ]


def labelled(rubric=WHOLE, good=40, bad=20):
    golden = make_set([], rubric=rubric)
    rows = [
        row | dict.fromkeys(("ana", "ben"), "pass" if n < good else "fail")
        for n, row in enumerate(runs(good, bad))
    ]
    source, columns = write_lines("runs.jsonl", rows), {"messages": "traj"}
    labels = {"quality": ["ana", "ben"]}
    return jk.import_cases(source, golden.path, columns=columns, labels=labels).golden


@pytest.fixture
def agent():
    golden = labelled()
    (golden.path / "judges").mkdir()
    (golden.path / "judges/rules.py").write_text(RULES)
    (golden.path / "judges/rules.toml").write_text('model = "python/rules.py:judge"')
    judge = jk.Judge.open("rules", within=golden.path)
    jk.certify(golden, judge)
    return golden, judge


def test_the_gate_reads_runs_by_the_remembered_column_and_refuses_flat_ones(agent, cli):
    golden, _ = agent
    gate = ("gate", golden.path, "rules", "--min-pass-rate", "0.5", "--cases")
    assert cli(*gate, write_lines("good.jsonl", runs(100, 0, "n"))).code == 0
    assert cli(*gate, write_lines("bad.jsonl", runs(0, 100, "n"))).code == 1
    flat = cli(*gate, write_lines("flat.jsonl", [{"input": "Book.", "output": "Booked."}]))
    assert flat.code == 2 and "--map messages=COLUMN" in flat.err


@pytest.mark.parametrize("turns", [3, 4], ids=["on a tool call", "on its result"])
def test_runs_that_end_unanswered_are_untested(agent, turns):
    died = [chat_of(row["traj"][:turns], row["id"]) for row in runs(60, 0, "n")]
    result = jk.gate(*agent, died, min_pass_rate=0.7)
    assert (result.status, result.reason.facts["respect"]) == ("undecided", "last turn")


def test_assert_passes_takes_a_conversation(agent):
    run = booking(day="Monday")
    assert jk.assert_passes(*agent, "quality", messages=run).turns == chat_of(run).turns
    assert jk.assert_passes(*agent, "quality", "Done.", messages=run[:4]).output == "Done."
    with pytest.raises(AssertionError, match=r'"Tuesday"} \(turn 3\)'):
        jk.assert_passes(*agent, "quality", messages=booking())
    with pytest.raises(jk.InputError, match="assert_passes: give messages or input, not both"):
        jk.assert_passes(*agent, "quality", messages=run, input="Book.")


def chat_of(messages, name="c"):
    return jk.Case.from_messages(messages, id=name)


def test_a_spot_check_keeps_the_turns_and_its_format_says_so(agent):
    golden, judge = agent
    fresh = [chat_of(row["traj"], row["id"]) for row in runs(20, 10, "n")]
    saved = jk.Run.load(judge.run(golden.rubric, fresh).save("verdicts.jsonl"))
    sample = jk.spot_check(golden, judge, saved, size=10).sample
    assert {case.turns for case in sample.cases} <= {case.turns for case in fresh}
    settings = tomllib.loads((sample.path / "golden.toml").read_text())
    assert (settings["format"], sample.rubric["quality"].judges) == (2, "conversation")


@pytest.mark.parametrize(("rubric", "words"), [(PASS_FAIL, 1), (WHOLE, 4)])
def test_probes_and_length_touch_only_the_judged_words(rubric, words):
    golden, seen = labelled(rubric, 3, 1), []
    judge = jk.Judge.from_function(lambda case, _: seen.append(case.turns) or "pass", name="spy")
    jk.probe(golden, judge)
    assert len({turns[4].text for turns in seen}) >= 7
    assert {turns[:4] + turns[5:] for turns in seen} == {
        case.turns[:4] + case.turns[5:] for case in golden.cases
    }
    assert set(jk.calibrate(golden, judge.run(golden.rubric, golden.cases)).table.words) == {words}


def test_runs_with_one_reply_and_other_tool_calls_are_no_copies():
    cases = [chat("Booked.", day) for day in ("Monday", "Tuesday", "MONDAY")]
    assert originals(cases) == [0, 1, 0]


def test_regress_compares_runs_that_differ_in_their_system_prompt_and_tool_calls():
    def better(case, _):
        return "a" if "Done: Monday" in case.output else "b"

    sides = [("Monday", "Tuesday"), ("Tuesday", "Monday")] * 30
    pairs = [
        jk.Case.from_messages(
            booking("Booked.", a, f"Book {n}."),
            id=f"p{n}",
            output_b=booking("Booked.", b, f"Book {n}."),
        )
        for n, (a, b) in enumerate(sides)
    ]
    rows = [pair.model_dump(exclude_none=True) for pair in pairs]
    golden = make_set(rows, dict.fromkeys(("ana", "ben"), "ab" * 30), rubric=PAIRWISE)
    judge = jk.Judge.from_function(better, name="better")
    jk.certify(golden, judge)
    old = [chat_of(row["traj"], row["id"]) for row in runs(30, 0)]
    new = [chat_of([say("system", "New."), *r["traj"][1:]], "x" + r["id"]) for r in runs(0, 30)]
    result = jk.regress(golden, judge, old, new)
    assert (result.criteria["quality"].losses, result.warnings) == (30, [])
    with pytest.raises(jk.InputError, match="must answer the same input"):
        jk.regress(golden, judge, old[:1], [chat(id="c0")])


def test_an_outside_judges_scores_belong_to_conversations():
    golden = labelled(good=3, bad=2)
    rows = [row | {"score": "pass"} for row in runs(3, 2)]
    prompt = write_lines("prompt.txt", ["Is it right?"])
    scores = {"judge_prompt": prompt, "judge_model": "gpt-4o", "scores": {"quality": "score"}}
    jk.import_cases(write_lines("scores.jsonl", rows), golden.path, judge="theirs", **scores)
    run = jk.certify(golden, jk.Judge.open("theirs", within=golden.path)).run
    assert [(v.score, len(v.turns), v.format) for v in run.verdicts] == [("pass", 6, 2)] * 5


def test_a_judge_with_a_sets_conversation_as_its_example_is_saved_whole():
    golden, prompts = labelled(good=1, bad=1), []
    with serve(
        lambda body: prompts.append(prompt_of(body)) or json.dumps({"score": "pass"})
    ) as server:
        example = golden.cases[1].texts | {"level": "fail"}
        taught = write_judge(golden, server).edited(criterion="quality", examples=[example])
        taught.save("taught")
        jk.Judge.open("taught", within=golden.path).run(golden.rubric, golden.cases[:1])
    shown = prompts[0].partition("<example>")[2].partition("</example>")[0]
    assert (
        shown.startswith("\n<output>\n[Turn 1] system") and "[Turn 5] assistant\n  Booked." in shown
    )
