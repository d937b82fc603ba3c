"""Sets of conversations, imported as a user would."""

import json
from pathlib import Path

import judgekit as jk
from tests.support import PASS_FAIL, make_set, write_lines

WHOLE = PASS_FAIL.replace("quality", "conduct").replace(
    "[criteria.conduct]", '[criteria.conduct]\njudges = "conversation"'
)
POLICY = "Refund only with a receipt. " * 30


def says(role, text):
    return {"role": role, "content": text}


def tool_use(name, arguments, result):
    """The assistant's call, and its result."""
    call = {"id": "c", "type": "function", "function": {"name": name, "arguments": arguments}}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": result},
    ]


REFUND = [
    says("system", POLICY),
    says("user", "Refund order 7, please."),
    *tool_use("refund", '{"order": "7", "amount": 450.0}', "Sent. " * 40 + "No receipt on file."),
    says("assistant", "I refunded 45."),
    says("user", "Thanks."),
]


def long_run(turns):
    """An agent that looks one order up after another."""
    messages = [says("system", POLICY)]
    for n in range(turns // 4):
        result = json.dumps({"order": n, "items": ["A parcel of some weight"] * 20})
        messages += [
            says("user", f"Where is order {n}?"),
            *tool_use(f"look_up_{n % 3}", json.dumps({"order": n}), result),
            says("assistant", f"Order {n} is on its way. " * 5),
        ]
    return messages[-turns:]


def conversation_set(rows, labels=None, *, rubric=PASS_FAIL, path="golden/runs"):
    """`labels` gives each rater's level for every case and criterion."""
    golden = make_set([], rubric=rubric, path=path)
    file = Path(path) / "runs.jsonl"
    write_lines(file, [{"id": f"r{n}"} | row for n, row in enumerate(rows)])
    columns = {name: name for name in rows[0]}
    jk.import_cases(file, golden.path, columns=columns)
    golden.reload()
    for rater, level in (labels or {}).items():
        for case in golden.cases:
            for criterion in golden.rubric.criteria:
                golden.add_label(case.id, criterion, level, rater=rater)
    return golden
