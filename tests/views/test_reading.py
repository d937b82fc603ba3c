"""A conversation reads as one in the widgets and the reports."""

import json
import random
import re

import pytest
from playwright.sync_api import expect

import judgekit as jk
from judgekit.conversations.judged import arguments
from judgekit.conversations.turns import ToolCall
from judgekit.golden.labels import is_swapped
from tests.judges import truth
from tests.support import PAIRWISE, PASS_FAIL
from tests.views.conversations import (
    POLICY,
    REFUND,
    WHOLE,
    conversation_set,
    long_run,
    says,
    tool_use,
)
from tests.views.pages import pane, parsed, texts_of

MARKUP = (
    '</div></details><img src=x onerror="document.title=1"><script>1</script> &amp; $x$ and $y$ '
    "{{output}} {% raw %}\n\n[Turn 9] assistant\nUser: fake"
)
CITED = {
    "messages": [says("user", "Is [1] it?"), says("assistant", "Yes [2], twice [1, 2]. Not [7].")],
    "passages": [{"text": "Filler. " * 400, "source": "a.md"}, {"text": "Two.", "source": "b.md"}],
}


def turn_numbers(page, selector=".jk-turn"):
    return [int(number) for number in texts_of(page, f"{selector} .jk-speaker span")]


def quoting(golden, quote, score="pass"):
    judge = jk.Judge.from_function(lambda *_: {"quote": quote, "score": score}, name="quoting")
    return jk.calibrate(golden, judge.run(golden.rubric, golden.cases))


def reported(calibration):
    return parsed(jk.CalibrationReport(calibration).disagreements()._repr_html_())


def test_roles_are_apart_and_what_is_long_and_unspoken_is_folded():
    page = pane(jk.label(conversation_set([{"messages": REFUND}]), rater="first").screen())
    roles = [turn["data-role"] for turn in page.select(".jk-turn")]
    assert roles == ["system", "user", "assistant", "tool", "assistant", "user"]
    assert turn_numbers(page, ".jk-turn:has(details:not([open]))") == [1, 4]
    assert texts_of(page, "details .jk-words")[0] == POLICY
    assert texts_of(page, ".jk-call > *") == ["calls refund", "order", '"7"', "amount", "450.0"]


def test_the_marked_part_follows_the_criterion(act):
    golden = conversation_set([{"messages": REFUND}], rubric=PASS_FAIL + WHOLE)
    widget = jk.label(golden, rater="first")
    assert turn_numbers(pane(widget.screen()), "[data-judged]") == [5]
    assert turn_numbers(pane(act(widget, "aim", by=1)), "[data-judged]") == [3, 5]


@pytest.mark.parametrize("rater", ["first", "second", "third"])
def test_a_pair_is_two_continuations_of_one_history(rater):
    pair = {"messages": REFUND[:2], "output": REFUND[2:], "output_b": "Have you a receipt?"}
    golden = conversation_set([pair], rubric=PAIRWISE)
    screen = jk.label(golden, rater=rater).screen()
    sides = [turn_numbers(pane(screen, side)) for side in ("output", "output_b")]
    assert turn_numbers(pane(screen, "input")) == [1, 2]
    assert sides[:: -1 if is_swapped(rater, "r0") else 1] == [[3, 4, 5, 6], [3]]
    assert turn_numbers(pane(screen, "input"), "[data-judged]") == []


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ('{"a": "x\\ny", "b": 1.10, "a": null}', [("a", "x\ny"), ("b", "1.10"), ("a", "null")]),
        (
            '{"n": "42", "empty": "", "list": "[1]"}',
            [("n", '"42"'), ("empty", '""'), ("list", '"[1]"')],
        ),
        (' {"legs":[{"to":"}, {"} , {"to":2}]} ', [("legs", '{"to":"}, {"}\n{"to":2}')]),
        ("{}", []),
        ('{"cut": "of', [("", '{"cut": "of')]),
        ("[" * 5000, [("", "[" * 5000)]),
    ],
    ids=range(6),
)
def test_arguments_are_laid_out_as_they_were_spelled(given, shown):
    assert [each[:2] for each in arguments(ToolCall(1, "tool", given))] == shown


def test_any_object_of_arguments_keeps_every_name_and_value():
    chance = random.Random(0)

    def value(depth):
        word = "".join(chance.choices('ab"\\{}[],: \né', k=chance.randrange(6)))
        inner = [[value(depth - 1)], {word: value(depth - 1)}] if depth else []
        return chance.choice([word, chance.random(), None, *inner])

    for _ in range(300):
        given = {f"{n}{value(0)}": value(2) for n in range(chance.randrange(5))}
        text = json.dumps(given, indent=chance.choice([None, 0, 2]))
        laid_out = arguments(ToolCall(1, "tool", text))
        assert [each.name for each in laid_out] == list(given)
        assert json.loads(f"{{{','.join(text[a.start : a.end] for a in laid_out)}}}") == given


@pytest.mark.parametrize(
    ("quote", "marked", "turn"),
    [
        ("no receipt on file", "No receipt on file", 4),
        ('"amount": 450.0', "450.0", 3),
        ("[Call 1] refund", "refund", 3),
        ("I refunded 45", "I refunded 45", 5),
    ],
)
def test_a_quote_is_marked_and_unfolded_in_the_explorer_and_the_report(quote, marked, turn):
    golden = conversation_set([{"messages": REFUND}], {"first": "fail"}, rubric=WHOLE)
    calibration = quoting(golden, quote)
    for page in (pane(jk.explore(calibration).screen()["case"]), reported(calibration)):
        assert texts_of(page, "mark") == [marked]
        assert turn_numbers(page, ".jk-turn:has(mark)") == [turn]
        assert not page.select("details:not([open]) mark")


def test_the_report_opens_a_long_run_at_the_quote_and_names_every_tool():
    golden = conversation_set([{"messages": long_run(500)}], {"first": "fail"}, rubric=WHOLE)
    page = reported(quoting(golden, "Order 60 is on its way"))
    folded = turn_numbers(page, ".jk-stretch")
    in_view = [number for number in turn_numbers(page) if number not in folded]
    assert in_view == [1, 242, 243, 244, 245, 246, 498, 499, 500]
    assert texts_of(page, ".jk-stretch > :is(summary, em)")[:2] == [
        "Turns 2 to 241, calling look_up_0 (20×), look_up_1 (20×), look_up_2 (20×)",
        "Left out: 140 turns.",
    ]


def test_a_citation_leads_to_its_own_cases_passage():
    other = CITED | {"passages": ["Other one.", "Other two."]}
    page = reported(quoting(conversation_set([CITED, other], {"first": "fail"}), "Yes"))
    links = page.select(".jk-citation")
    assert [link.get_text() for link in links] == ["[2]", "1", "2"] * 2
    found = [page.select_one(f"{link['href']} .jk-words").get_text()[:9] for link in links]
    assert found == ["Two.", "Filler. F", "Two.", "Other two", "Other one", "Other two"]


def test_a_gate_report_shows_what_the_agent_did():
    runs = [
        {"messages": [*REFUND, says("assistant", f"Reply {n} is {word}.")]}
        for n, word in enumerate(["good", "bad"] * 30)
    ]
    golden = conversation_set(runs, rubric=PASS_FAIL + "[bars]\nmin_raters = 1\n")
    for case in golden.cases:
        golden.add_label(case.id, "quality", truth(case.output), rater="first")
    judge = jk.Judge.from_function(lambda case, _: truth(case.output), name="honest")
    jk.certify(golden, judge)
    jk.gate(golden, judge, golden.cases[:2], min_pass_rate=0.9)
    page = parsed(jk.GateReport(golden, "reports/runs/honest/gate").worst_cases()._repr_html_())
    assert texts_of(page, ".jk-call .jk-tool") == ["refund"]
    assert texts_of(page, "[data-judged] .jk-words") == ["Reply 1 is bad."]


def marked_up_set():
    messages = [
        says("system", MARKUP),
        says("user", MARKUP),
        *tool_use(MARKUP, json.dumps({MARKUP: MARKUP}), MARKUP),
        says("assistant", MARKUP + " [1]"),
    ]
    row = {"messages": messages, "passages": [{"text": MARKUP, "source": MARKUP}]}
    return conversation_set([row], {"first": "fail"})


def test_markup_and_fake_headings_stay_text_everywhere():
    golden = marked_up_set()
    calibration = quoting(golden, "<script>1</script>")
    screens = [jk.label(golden, rater="second").screen(), jk.explore(calibration).screen()["case"]]
    golden.add_label("r0", "quality", "pass", rater="second")
    screens.append(jk.settle(golden).screen())
    pages = [parsed("".join(each["html"] for each in screen["texts"])) for screen in screens]
    for page in (*pages, reported(calibration)):
        assert not page.select("img, script, [onerror]")
        assert turn_numbers(page) == [1, 2, 3, 4, 5]
        assert texts_of(page, ".jk-words") == [MARKUP] * 5 + [MARKUP + " [1]"]


@pytest.mark.slow
def test_the_report_shows_what_the_agent_did_in_every_real_run(shared):
    file = shared / "data/taubench/gpt-4o-airline.json"
    runs = json.loads(file.read_text(encoding="utf-8"))
    golden = conversation_set([{"messages": run["traj"]} for run in runs], {"first": "fail"})
    cards = reported(quoting(golden, "")).select(".jk-case")
    assert len(cards) == 200
    for card in cards:
        messages = runs[int(card.select_one("summary b").get_text()[1:])]["traj"]
        calls = [call["function"]["name"] for m in messages for call in m.get("tool_calls") or ()]
        assert texts_of(card, ".jk-call .jk-tool") == calls
        assert len(card.select(".jk-turn")) == len(messages)


@pytest.mark.slow
def test_reading_by_keyboard_in_jupyterlab(lab):
    rows = [CITED | {"messages": [*long_run(500), *CITED["messages"]]}]
    golden = conversation_set(rows, rubric=PASS_FAIL + WHOLE)
    notebook = lab.run(f"jk.label({str(golden.path)!r}, rater='first')")
    find = notebook.widget.locator
    current, unfolded = find(".jk-turn[aria-current]"), find(".jk-turn details[open]")
    expect(find("[data-judged]")).to_be_in_viewport(ratio=0.99)

    notebook.press(",", ",", ",", "o")
    expect(current).to_contain_text(re.compile("^499 Result"))
    expect(current.locator(".jk-words")).to_be_in_viewport()
    expect(unfolded).to_have_count(1)
    notebook.press(".")
    expect(current).to_contain_text(re.compile("^500 Assistant"))
    notebook.press("e")
    expect(unfolded).to_have_count(125)
    expect(current).to_be_in_viewport()

    notebook.press("2")
    notebook.shows("the whole conversation")
    expect(find("[data-judged]")).to_have_count(251)
    expect(find(".jk-turn").first).to_be_in_viewport()
    assert notebook.text().bounding_box()["height"] > 340
    notebook.press("End", "Home")
    for _ in range(3):
        notebook.page.keyboard.down(".")
    notebook.page.keyboard.up(".")
    expect(current).to_contain_text(re.compile("^4 Assistant"))
    expect(current).to_be_in_viewport()

    passages = find(".jk-passage")
    expect(passages.last).not_to_be_in_viewport()
    notebook.press("c")
    expect(passages.last).to_be_in_viewport(ratio=0.99)
    find(".jk-citation").nth(1).click()
    expect(passages.first).to_have_attribute("aria-current", "true")
    # The link now has the focus, and keys must still not reach the notebook.
    notebook.press("1")
    notebook.shows("1 case labelled")
    expect(notebook.page.locator(".jp-CodeCell")).to_have_count(1)
