"""Runs that go on to be compared with labels: small known answers, and recorded judges."""

import csv
import json
import threading
from collections import Counter, defaultdict

import pytest

import judgekit as jk
from tests.judging.support import PAIRS, judge_at, number_in, rubric_of, scores, shown
from tests.provider import serve
from tests.support import make_set

WORDS = {"P": "pass", "F": "fail", "?": "Hard to say."}


def labelled(letters):
    cases = [{"id": f"c{number}", "output": f"Reply {number}."} for number in range(len(letters))]
    return make_set(cases, {"first": [WORDS[letter] for letter in letters]})


def figures(golden, run):
    return jk.calibrate(golden, run).to_dict()["criteria"]["quality"]


@pytest.mark.slow
def test_an_unreadable_reply_counts_as_neither_pass_nor_fail():
    golden = labelled("PPPPFFFFPP")
    with serve(lambda body: WORDS["PPPFFFFP??"[number_in(body)]]) as server:
        found = figures(golden, judge_at(server).run(golden.rubric, golden.cases))
    assert [found[key] for key in ("n", "scored", "agreement", "kappa")] == [10, 8, 0.75, 0.5]


@pytest.mark.slow
def test_replies_that_arrive_backwards_find_their_own_cases():
    import pandas as pd

    golden, turns = labelled("PPPFF"), [threading.Event() for _ in range(5)]
    frame = pd.DataFrame([case.model_dump() for case in golden.cases], index=[7, 9, 4, 4, 0])

    def reply(body):
        number = number_in(body)
        if len(server.requests) > 1:  # The opening call goes alone.
            for later in turns[number + 1 :]:
                later.wait(20)
        threading.Timer(0.05, turns[number].set).start()
        return WORDS["PPPFF"[number]]

    with serve(reply) as server:
        run = judge_at(server).run(golden.rubric, jk.read_cases(frame[["id", "output"]]))
    assert scores(run) == ["pass", "pass", "pass", "fail", "fail"]
    assert figures(golden, run)["kappa"] == 1


@pytest.mark.parametrize(
    ("name", "counts", "flips"),
    [
        ("GPT-4", (95, 96, 95, 100), (3, 2)),
        ("ChatGPT", (80, 83, 71, 100), (25, 4)),
        ("LLaMA2", (79, 82, 79, 100), (12, 9)),
        ("PaLM2", (78, 88, 78, 98), (15, 5)),
        ("Falcon", (71, 77, 52, 100), (48, 0)),
    ],
)
@pytest.mark.slow
def test_llmbars_recorded_judges_give_the_published_counts(shared, name, counts, flips):
    path = shared / "data/llmbar/evaluators" / name / "Vanilla/result.json"
    cases, better, recorded = [], [], {}
    for number, row in enumerate(json.loads(path.read_bytes())):
        one, two, results = row["output_1"], row["output_2"], row["results"][0]
        cases.append(jk.Case(id=number, input=row["input"], output=one, output_b=two))
        better.append("ab"[row["label"] - 1])
        recorded[row["input"], one, two] = results["swap = False"]["completion"][0]
        recorded[row["input"], two, one] = results["swap = True"]["completion"][0]

    def reply(body):
        return recorded[tuple(shown(body, tag) for tag in ("input", "output_a", "output_b"))]

    with serve(reply) as server:
        verdicts = judge_at(server).run(PAIRS, cases).verdicts
    orders = [tuple(answer.score for answer in verdict.orders) for verdict in verdicts]
    correct = [
        sum(pair[order] == side for pair, side in zip(orders, better, strict=True))
        for order in (0, 1)
    ]
    final = Counter(verdict.score for verdict in verdicts)
    assert (*correct, final["a"] + final["b"], 100 - final[None]) == counts
    assert (orders.count(("a", "b")), orders.count(("b", "a"))) == flips
    assert final["tie"] == sum(flips)


@pytest.mark.parametrize(
    ("name", "scored", "kappa"), [("gpt-4", 1488, 0.695), ("text-davinci-003", 1490, 0.675)]
)
@pytest.mark.slow
def test_nq301s_recorded_verdicts_go_through_the_reference_mode(shared, name, scored, kappa):
    from sklearn.metrics import cohen_kappa_score

    def table(source):
        with (shared / f"data/nq301/NQ301_{source}.tsv").open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file, delimiter="\t"))

    cases, recorded = [], defaultdict(set)
    for number, (row, verdict) in enumerate(zip(table("BEM"), table(name), strict=True)):
        texts = row["Question"], row["Gold answers"], row["Model answer"]
        cases.append(jk.Case(id=number, input=texts[0], reference=texts[1], output=texts[2]))
        recorded[texts].add(verdict["Acceptable?"])

    def reply(body):
        [verdict] = recorded[tuple(shown(body, tag) for tag in ("input", "reference", "output"))]
        return verdict

    with serve(reply) as server:
        run = judge_at(server).run(rubric_of("No", "Yes", mode="reference"), cases)
    people = [row["Acceptable?"] for row in table("human")]
    both = [pair for pair in zip(people, scores(run), strict=True) if pair[1]]
    assert (len(both), round(cohen_kappa_score(*zip(*both, strict=True)), 3)) == (scored, kappa)
