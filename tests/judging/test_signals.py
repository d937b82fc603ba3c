"""Users' files hold weights for these signals, so the values here must never change."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import judgekit as jk
from judgekit.judging.combining import CODE_SIGNALS, code_signal
from judgekit.modes import Mode
from tests.conversations.chats import say


@pytest.mark.parametrize(
    ("signal", "texts", "value"),
    [
        ("words_in_context", {"output": "The cat, the DOG.", "context": "the dog ran"}, 0.75),
        ("words_in_context", {"output": "東京です", "context": "東京"}, 0.5),
        ("words_in_context", {"output": "", "context": "the dog"}, 0),
        ("words_in_context", {"output": "the dog", "input": "the dog"}, None),
        ("reference_in_output", {"output": "It is Paris.", "reference": "Paris, France"}, 0.5),
        ("new_number", {"output": "It is $1,200.50.", "context": "1200.5 in all"}, 0),
        ("new_number", {"output": "It takes 3 days.", "context": "30 days"}, 1),
        ("new_number", {"output": "1. Open order 7.", "context": "", "input": "Order 7?"}, 0),
        ("new_number", {"output": "It takes 3 days."}, None),
    ],
)
def test_the_code_signals_keep_their_values(signal, texts, value):
    assert code_signal(signal, texts, Mode.POINTWISE, "last_reply") == value


@pytest.mark.parametrize(
    ("first", "last", "scope", "invented"),
    [
        ("It costs 40.", "Anything else?", "last_reply", 0),
        ("It costs 40.", "Anything else?", "conversation", 1),
        ("It costs 40.", "Yes, 40.", "last_reply", 1),  # Its own earlier word is no source.
        ("Let me see.", "It takes 2 days.", "last_reply", 1),  # Nor is a turn's number.
        ("Order 77 costs 30.", "Yes, 30.", "conversation", 0),
    ],
)
def test_in_a_conversation_they_read_the_judged_words(first, last, scope, invented):
    turns = [("user", "Order 77?"), ("assistant", first), ("user", "Sure?"), ("assistant", last)]
    case = jk.Case.from_messages([say(*turn) for turn in turns], id="chat", context="Price: 30")
    assert code_signal("new_number", case.texts, Mode.POINTWISE, scope) == invented


@pytest.mark.parametrize(("reply", "invented"), [("It costs 30.", 0), ("It costs 40.", 1)])
def test_a_tools_result_is_a_source(reply, invented):
    call = {"id": "c", "type": "function", "function": {"name": "price", "arguments": "{}"}}
    messages = [
        say("user", "How much?"),
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "30"},
        say("assistant", reply),
    ]
    texts = jk.Case.from_messages(messages, id="run").texts
    assert code_signal("new_number", texts, Mode.POINTWISE, "last_reply") == invented


@given(
    st.fixed_dictionaries(dict.fromkeys(["output", "output_b", "context", "reference"], st.text()))
)
def test_swapping_a_pair_only_changes_a_signals_sign(texts):
    for name in CODE_SIGNALS:
        given_order = code_signal(name, texts, Mode.PAIRWISE, "last_reply")
        assert given_order == -code_signal(name, Mode.swap(texts), Mode.PAIRWISE, "last_reply")
