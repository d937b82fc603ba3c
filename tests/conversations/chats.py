"""A short agent run, in OpenAI's shape."""

import json

import judgekit as jk
from tests.support import PASS_FAIL

WHOLE = PASS_FAIL.replace('pass = "pass"', 'judges = "conversation"\npass = "pass"')


def say(role, content):
    return {"role": role, "content": content}


def booking(reply="It is **booked** for Monday.", day="Tuesday", request="Book Monday."):
    function = {"name": "book", "arguments": json.dumps({"day": day})}
    call = {"id": "call_77", "type": "function", "function": function}
    return [
        say("system", 'Say "please".\nBe kind.'),
        say("user", request),
        say("assistant", "Let me see.") | {"tool_calls": [call]},
        say("tool", f"Done: {day}") | {"tool_call_id": "call_77"},
        say("assistant", reply),
        say("user", "Thanks!"),
    ]


def chat(*words, **fields):
    return jk.Case.from_messages(booking(*words), **{"id": "chat"} | fields)
