"""Time and memory against the number of turns: python -m tests.benchmarks.conversations"""

import json
import tempfile
from pathlib import Path

from judgekit.conversations.turns import MAX_TURNS
from tests.benchmarks.judging import measure, report
from tests.support import PASS_FAIL

RUNS, SIZES, ROUNDS = 3, (4, MAX_TURNS // 8, MAX_TURNS // 2, MAX_TURNS), 3

# An invented quote is the worst case, as every turn is searched in every way.
WORK = """
import judgekit as jk

golden = jk.import_cases(
    "runs.jsonl", "golden/runs", columns={"messages": "messages"}, rubric="rubric.toml"
).golden
judge = jk.Judge.from_function(lambda *_: {"score": "pass", "quote": "Never said"}, name="rules")
run = jk.Run.load(judge.run(golden.rubric, golden.cases, progress=False).save("verdicts.jsonl"))
assert not any(verdict.quote_found for verdict in run.verdicts)
print(sum(len(verdict.turns) for verdict in run.verdicts))
"""


def messages(run, turns):
    for step in range(turns // 4):
        order = {"order": f"{run}-{step}", "items": ["lamp", "shade", "bulb"] * 4}
        call = {"id": f"c{step}", "function": {"name": "look_up", "arguments": json.dumps(order)}}
        yield {"role": "user", "content": f"Where is order {run}-{step}? It is late. " * 4}
        yield {"role": "assistant", "content": None, "tool_calls": [call]}
        yield {"role": "tool", "tool_call_id": f"c{step}", "content": json.dumps([order] * 3)}
        yield {"role": "assistant", "content": f"Order **{run}-{step}** is on its way.\n" * 6}


def one_round(turns):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rubric = PASS_FAIL.replace('pass = "pass"', 'judges = "conversation"\npass = "pass"')
        (folder / "rubric.toml").write_text(rubric)
        with (folder / "runs.jsonl").open("w") as file:
            for run in range(RUNS):
                print(json.dumps({"messages": list(messages(run, turns))}), file=file)
        measured = measure(["-c", WORK], folder)
    assert int(measured.output) == RUNS * (turns // 4 * 4)
    return measured


def main():
    base, *others = (min((one_round(n) for _ in range(ROUNDS)), key=lambda m: m.cpu) for n in SIZES)
    costs = [
        (1e6 * (each.cpu - base.cpu) / total, 1e3 * (each.megabytes - base.megabytes) / total)
        for each, total in zip(others, (RUNS * size for size in SIZES[1:]), strict=True)
    ]
    rows = [
        (f"{size:,}", f"{each.cpu:.2f}", f"{each.megabytes:.0f}", f"{time:.0f}", f"{memory:.1f}")
        for size, each, (time, memory) in zip(SIZES[1:], others, costs, strict=True)
    ]
    time, memory = (last / first for first, last in zip(costs[0], costs[-1], strict=True))
    report(
        f"Import, judge, save and load {RUNS} conversations; the best of {ROUNDS}. A turn's cost "
        f"is what it adds to a process with conversations of {SIZES[0]} turns.",
        ("Turns in each", "CPU seconds", "Peak MB", "Microseconds a turn", "KB a turn"),
        rows,
        {
            f"At 8 times the turns, each takes at most 1.5 times as long ({time:.2f})": time <= 1.5,
            f"And at most 1.5 times the memory ({memory:.2f})": memory <= 1.5,
        },
    )


if __name__ == "__main__":
    main()
