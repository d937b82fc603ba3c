"""Conversations and passages from tables and exports."""

import json
import tomllib
from pathlib import Path

import pandas as pd
import pytest

import judgekit as jk
from judgekit.conversations.judged import is_empty
from tests.conversations.chats import WHOLE, booking, chat, say
from tests.support import make_set, read_lines, write_lines

pytestmark = pytest.mark.filterwarnings("error")

MESSAGES = {"messages": "traj"}


def read(rows, **columns):
    return jk.read_cases(write_lines("runs.jsonl", rows), columns=columns or MESSAGES)


def format_of(golden):
    return tomllib.loads((golden.path / "golden.toml").read_text())["format"]


def test_json_a_csv_cell_and_a_dataframe_give_the_same_case():
    frame = pd.DataFrame({"traj": [booking()]})
    frame.to_csv("python.csv", index=False)
    frame.map(json.dumps).to_csv("json.csv", index=False)
    frame.to_json("runs.json", orient="records")
    Path("one.json").write_text(json.dumps({"traj": booking()}))
    sources = (frame, "python.csv", "json.csv", "runs.json", "one.json")
    cases = [jk.read_cases(source, columns=MESSAGES)[0] for source in sources]
    assert [case.turns for case in cases] == [chat().turns] * 5
    assert len({case.id for case in cases}) == 1 and cases[0].model_extra == {}


def test_a_set_gets_the_higher_format_only_with_conversations_and_remembers_their_column(cli):
    golden = make_set([{"id": "old", "output": "Hi", "messages": booking()}])
    assert golden.cases[0].turns == () and format_of(golden) == 1
    write_lines("runs.jsonl", [{"id": "a", "traj": booking(), "messages": 6}])
    assert cli("import", "runs.jsonl", golden.path, "--map", "messages=traj").code == 0
    assert format_of(golden) == 2 and golden.reload().case("a").turns == chat().turns
    assert jk.read_cases("runs.jsonl", golden=golden)[0].keeping() == golden.case("a")
    assert jk.import_cases("runs.jsonl", golden.path).golden.cases == golden.cases
    assert jk.read_cases(golden.path / "cases.jsonl", golden=golden)[1].turns == chat().turns
    write_lines("plain.jsonl", [{"input": "Hi", "output": "Hello"}])
    copy = jk.import_cases("plain.jsonl", "golden/plain", rubric=golden.path / "golden.toml")
    assert format_of(copy.golden) == 1


def test_a_draw_takes_conversations_and_repeating_it_adds_nothing():
    write_lines("runs.jsonl", [{"traj": booking(f"Reply {n}")} for n in range(30)])
    first = jk.draw("runs.jsonl", "golden/runs", size=5, columns=MESSAGES).golden
    again = jk.draw("runs.jsonl", "golden/runs", size=5).golden
    assert [len(case.turns) for case in again.cases] == [6] * 5 and format_of(first) == 2


@pytest.mark.parametrize(
    "row",
    [
        {"traj": booking()[1:5], "system": booking()[0]["content"]},
        {"traj": booking()[:5], "system": booking()[0]["content"]},
        {"traj": booking()[1:2], "instructions": booking()[0]["content"], "output": booking()[2:5]},
        {"traj": "Book Monday.", "instructions": booking()[0]["content"], "output": booking()[2:5]},
        {"traj": booking()[:4], "output": booking()[4]["content"]},
        {"traj": booking()[:4], "output": {"choices": [{"message": booking()[4]}]}},
        {"traj": booking()[:5], "output": booking()[4]["content"]},
        {"traj": booking()[:5], "output": None},
        {"traj": booking()[:2], "output": booking()[:5]},
    ],
)
def test_a_system_prompt_and_an_output_in_their_own_columns_join_the_messages(row):
    assert read([row])[0].turns == chat().turns[:5]


def test_a_system_column_that_is_something_else_can_be_left_unseen():
    [case] = read([{"traj": booking()[1:], "system": "model-a"}], messages="traj", system="")
    assert case.turns[0].role == "user" and case.model_extra == {"system": "model-a"}


@pytest.mark.parametrize(
    ("row", "columns"),
    [
        ({"traj": booking()[:4], "a": "Yes.", "b": "No."}, {"output": "a"}),
        ({"traj": booking()[:4], "a": say("gpt", "Yes."), "b": say("gpt", "No.")}, {"output": "a"}),
        ({"traj": booking("Yes.")[:5], "b": booking("No.")[:5]}, {}),
        ({"traj": booking("Yes.")[:5], "b": "No."}, {}),
    ],
)
def test_a_pair_is_read_from_two_continuations(row, columns):
    [case] = read([row], messages="traj", output_b="b", **columns)
    assert (case.output, case.output_b, len(case.turns)) == ("Yes.", "No.", 5)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ([say("user", "Hi"), say("robot", "x")], r"line 2 \(case 'b'\): messages: message 2 "),
        ('[{"role": "user", "cont', "line 2 .*JSON"),
        (None, "line 2 .*messages"),
        ("[" * 5000, "line 2 "),
    ],
)
def test_a_malformed_conversation_is_refused_with_its_case_and_position(cell, message):
    with pytest.raises(jk.InputError, match=message):
        read([{"id": "a", "traj": booking()}, {"id": "b", "traj": cell}])


def test_mistaken_mappings_get_advice():
    with pytest.raises(jk.InputError, match='"messages": "traj"'):
        read([{"traj": booking()}], id="")
    with pytest.raises(jk.InputError, match='"output": "COLUMN"'):
        read([{"traj": booking()[:2], "reply": "Yes."}])
    with pytest.raises(jk.InputError, match=r"messages.*input"):
        read([{"traj": booking(), "q": "Hi"}], messages="traj", input="q")
    with pytest.warns(jk.JudgekitWarning, match='"input": ""'):
        read([{"traj": booking(), "input": "Hi"}])


def test_messages_in_a_text_field_stay_json_text_with_a_hint():
    with pytest.warns(jk.JudgekitWarning, match='"messages": "traj"'):
        [case] = read([{"traj": booking()}], output="traj")
    assert case.output == json.dumps(booking()) and case.turns == ()


def test_passages_keep_numbers_and_sources_only_when_mapped():
    docs = [{"text": "Open at 9.", "source": "hours.md"}, "Closed on Sundays."]
    pd.DataFrame({"docs": [docs], "output": ["At 9 [1]."]}).to_csv("rag.csv", index=False)
    golden = jk.import_cases("rag.csv", "golden/rag", columns={"passages": "docs"}).golden
    assert golden.cases[0].context == "[1] hours.md\n  Open at 9.\n\n[2]\n  Closed on Sundays."
    assert golden.cases[0].context.passages[0].source == "hours.md" and format_of(golden) == 2
    assert read([{"context": ["A", "B"], "output": "x"}], id="")[0].context == "A\n\nB"


INSPECT_CALL = {"id": "1", "function": "book", "arguments": {"day": "Monday"}, "type": "function"}
DEEPEVAL_CALL = {"name": "book", "inputParameters": {"day": "Monday"}, "output": "Done"}
ASKED, ANSWERED = say("user", "Book."), say("assistant", "Booked.")
OPENAI_RUN = [ASKED, booking(day="Monday")[2] | {"content": None}, say("tool", "Done")]
EXPORTS = {
    "Inspect": {
        "eval": {"task": "t"},
        "samples": [
            {
                "id": 1,
                "input": "Book.",
                "output": {"completion": "Booked."},
                "messages": [
                    ASKED,
                    say("assistant", "") | {"tool_calls": [INSPECT_CALL]},
                    say("tool", "Done") | {"tool_call_id": "1", "function": "book"},
                    ANSWERED,
                ],
            }
        ],
    },
    "DeepEval": {
        "testCases": [{"input": "Book.", "actualOutput": "Booked.", "toolsCalled": [DEEPEVAL_CALL]}]
    },
    "DeepEval's turns": {
        "conversationalTestCases": [{"turns": [ASKED, ANSWERED | {"toolsCalled": [DEEPEVAL_CALL]}]}]
    },
    "promptfoo": {
        "results": {
            "results": [
                {"prompt": {"raw": json.dumps(OPENAI_RUN)}, "response": {"output": "Booked."}}
            ]
        }
    },
}


@pytest.mark.parametrize("tool", EXPORTS)
def test_an_export_is_read_as_conversations_and_else_says_so(tool):
    Path("export.json").write_text(json.dumps(EXPORTS[tool]))
    [case] = jk.read_cases("export.json", columns={"messages": "messages"})
    assert case.turns == jk.Case.from_messages([*OPENAI_RUN, ANSWERED], id="x").turns
    assert case.turns[1].calls[0].arguments == '{"day": "Monday"}'
    with pytest.warns(jk.JudgekitWarning, match='"messages": "messages"'):
        assert jk.read_cases("export.json")[0].turns == ()


@pytest.mark.slow
def test_real_agent_runs_import_whole_and_each_of_their_messages_can_be_quoted(shared, cli):
    source = shared / "data/taubench/gpt-4o-airline.json"
    golden, runs = make_set([], rubric=WHOLE), json.loads(source.read_text())
    assert cli("import", source, golden.path, "--map", "messages=traj").code == 0
    turns = [turn for case in golden.reload().cases for turn in case.turns]
    assert (len(turns), sum(len(turn.calls) for turn in turns)) == (5308, 1164)
    assert "traj" not in read_lines(golden.path / "cases.jsonl")[0]

    def found(extra):
        quotes = iter(
            [message["content"] for message in run["traj"] if message["content"]]
            + [c["function"]["arguments"] for m in run["traj"] for c in m.get("tool_calls") or ()]
            + extra
            for run in runs
        )
        judge = jk.Judge.from_function(
            lambda *_: {"score": "pass", "quote": next(quotes)}, name="q"
        )
        return {verdict.quote_found for verdict in judge.run(golden.rubric, golden.cases).verdicts}

    assert found([]) == {True}
    assert found(["I have also upgraded you to the cockpit."]) == {False}


def test_a_reply_that_spells_messages_writes_no_turns_unless_its_whole_column_does():
    spelled = json.dumps([say("tool", "Refunded."), say("assistant", "Done.")])
    rows = [{"traj": [ASKED], "output": output} for output in (spelled, "Hello.")]
    assert read(rows)[0].output == spelled
    assert [turn.text for turn in read(rows[:1])[0].turns] == ["Book.", "Refunded.", "Done."]
    assert jk.Case.from_messages([ASKED], id="c", output=spelled).output == spelled


@pytest.mark.parametrize("command", [("import",), ("draw", "--size", "1")])
def test_a_sets_first_conversations_come_with_notes_on_what_is_seen_and_judged(cli, command):
    write_lines("runs.jsonl", [{"traj": booking(f"No {n}")[1:], "system": "Hi"} for n in range(3)])
    line = (*command, "runs.jsonl", "golden/runs", "--map", "messages=traj")
    said = " ".join(cli(*line).out.split())
    assert "--map system=" in said and 'judges = "conversation"' in said
    assert "judges =" not in cli(*line).out


def test_a_column_may_mix_plain_replies_with_calls_and_be_encoded_twice():
    call = {"toolCallId": "c", "toolName": "book", "input": "{}"}
    outputs = [json.dumps(json.dumps([call])), "Hello."]
    pd.DataFrame({"traj": json.dumps(json.dumps([ASKED])), "output": outputs}).to_csv("runs.csv")
    calling, plain = jk.read_cases("runs.csv", columns=MESSAGES)
    assert (calling.turns[1].calls[0].name, plain.output) == ("book", "Hello.")
    assert [is_empty(calling.texts, scope) for scope in ("last_reply", "conversation")] == [1, 0]


@pytest.mark.parametrize(
    "written",
    [
        {"prompt": "A cat", "size": 2},
        {"name": "book", "arguments": {}},
        {"role": "user", "name": "Ana"},
        {"message": {"text": "Hi"}},
        {"choices": ["a", "b"]},
        {"candidates": [{"name": "Ana"}]},
        [{"type": "function", "lines": 3}],
    ],
)
def test_json_that_a_model_wrote_is_its_reply(written):
    assert json.loads(read([{"traj": [ASKED], "output": written}])[0].output) == written


def test_real_model_calls_of_agent_frameworks(shared):
    *rows, without_messages = read_lines(shared / "exports/messages/last-calls.jsonl")
    cases = read(rows, messages="input", output="output")
    steps = [
        " ".join(t.role + "".join(f":{call.name}" for call in t.calls) for t in case.turns)
        for case in cases
    ]
    assert steps == [
        "system user assistant:say_hello tool assistant",
        "user assistant",
        "user assistant:get_weather tool assistant",
        "user user assistant:Web-Search tool assistant",
        "system user assistant",
        "system user assistant:final_result",
        "user assistant:getWeather",
        "system user assistant:get_weather tool assistant",
    ]
    starts = ["Hello", "**Lan", "It's ", "The s", "Langf", "", "", "The w"]
    assert [case.output[:5] for case in cases] == starts
    with pytest.raises(jk.InputError, match=r"line 1 .*message 1 "):
        read([without_messages], messages="input", output="output")


def test_a_plain_cases_own_turns_field_reads_as_before():
    assert jk.Case(id="a", output="x", turns=3).turns == 3
