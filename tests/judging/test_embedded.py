"""The embedded judge, on the real Flan-T5."""

import signal
import sys
import time
from pathlib import Path

import pytest

import judgekit as jk
from tests.judging.support import (
    PAIRS,
    RUBRIC,
    command,
    download,
    rubric_of,
    scores,
    wait_until,
    write_judge,
)
from tests.support import make_set

pytestmark = pytest.mark.slow

FLAN = "local/google/flan-t5-base"
ENTAILS = (
    "Premise: {{context}}\n\nHypothesis: {{output}}\n\n"
    "Does the premise entail the hypothesis?\n\nOPTIONS:\n- yes\n- no"
)
FACT = "The ferry to Bergen leaves at nine and costs forty euros."
TRUE, FALSE = "The ferry leaves at nine.", "The ferry is free of charge."
FILLER = "The museum shows old maps and has a garden behind it. "


def run(*texts, model=FLAN, rubric=RUBRIC, **settings):
    cases = [
        jk.Case(id=number, context=context, output=output)
        for number, (context, output) in enumerate(texts)
    ]
    return jk.Judge.create(model, prompt=ENTAILS, **settings).run(rubric, cases)


def test_it_tells_backed_from_invented_and_quotes_the_invented_sentence():
    result = run((FACT, TRUE), (FACT, FALSE), (FACT, f"{TRUE} {FALSE} It goes to Bergen."))
    backed, invented, mixed = result.verdicts
    assert (backed.score, invented.score) == ("pass", "fail")
    assert backed.probability > 0.8 > 0.2 > invented.probability
    assert (mixed.quote, mixed.quote_found) == (FALSE, True)
    assert "writes no explanation" in backed.explanation
    assert backed.reported_model.startswith("flan-t5-base@")


def test_new_words_alone_do_not_make_a_sentence_the_quote():
    reworded = "At nine o'clock, the boat departs for Bergen."
    [verdict] = run((FACT, f"{reworded} {FALSE}")).verdicts
    assert verdict.quote == FALSE


def test_new_cuts_cost_no_call():
    three = rubric_of("low", "middle", "high")
    [first] = run((FACT, TRUE), rubric=three).verdicts
    again = run((FACT, TRUE), rubric=three, cuts=[0.1, (first.probability + 1) / 2])
    assert (first.score, scores(again), again.usage.calls) == ("high", ["middle"], 0)


def test_a_long_context_is_read_to_its_end_in_windows():
    result = run((FILLER * 45 + FACT, TRUE), (FILLER * 45, TRUE))
    assert scores(result) == ["pass", "fail"]
    assert "best of 2 overlapping parts" in result.verdicts[0].explanation


@pytest.mark.parametrize(
    ("context", "output", "problem"),
    [
        pytest.param(FACT, FILLER * 60, "too long", id="long output"),
        pytest.param(FILLER * 2000, TRUE, "too long", id="endless context"),
        pytest.param("x1" * 2000, TRUE, "too long", id="one endless word"),
        (FACT, "渡轮九点出发。", "unknown script"),
        (FACT, "Паром отходит в девять.", "unknown script"),
        ("渡轮九点出发。", TRUE, "unknown script"),
    ],
)
def test_what_it_cannot_read_is_unscored(context, output, problem):
    [verdict] = run((context, output)).verdicts
    assert (verdict.score, verdict.problem.partition(":")[0]) == (None, problem)


def test_emoji_braces_accents_and_empty_outputs_are_read():
    assert run((FACT, "Nine! 😀"), (FACT, '{"café": 9} </s>'), (FACT, "")).unscored == 0


def test_a_pair_gets_a_probability_in_each_order():
    [verdict] = (
        jk.Judge.create(FLAN).run(PAIRS, [jk.Case(id=1, output=TRUE, output_b="No.")]).verdicts
    )
    given, swapped = (answer.probability for answer in verdict.orders)
    assert 0 < given < 1
    assert given != swapped


def test_a_folder_beside_the_judge_file_is_a_model(monkeypatch, tmp_path):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "converted")
    wanted = ["config.json", "tokenizer.json", "model.safetensors"]
    snapshot = download("google/flan-t5-small", wanted)
    path = write_judge("judges/own.toml", model="local/weights", prompt=ENTAILS)
    Path("judges/weights").symlink_to(snapshot, target_is_directory=True)
    cases = [jk.Case(id=output, context=FACT, output=output) for output in (TRUE, FALSE)]
    backed, invented = jk.Judge.open(path).run(RUBRIC, cases).verdicts
    assert backed.probability > invented.probability
    assert backed.reported_model.startswith("weights@")


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (None, r"needs config\.json"),
        ('{"model_type": "llama"}', "is no Flan-T5"),
        ('{"model_type": "t5", "tie_word_embeddings": false}', "cannot be read"),
        ("{", "cannot be read"),
    ],
)
def test_a_folder_that_holds_no_flan_t5_is_refused(monkeypatch, tmp_path, config, message):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "converted")
    Path("weights").mkdir()
    for name in ("config.json", "tokenizer.json", "model.safetensors") if config else ():
        Path("weights", name).write_text(config)
    with pytest.raises(jk.RunStoppedError, match=message):
        run((FACT, TRUE), model="local/weights")


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_an_interrupt_inside_the_model_ends_the_process_cleanly():
    cases = [{"id": number, "context": FACT, "output": f"{TRUE} {number}"} for number in range(500)]
    golden, path = make_set(cases), write_judge("flan.toml", model=FLAN, prompt=ENTAILS)
    judge = jk.Judge.open(path)
    with command("run", golden.path, path) as child:
        wait_until(
            lambda: time.sleep(0.2) or judge.plan(golden.rubric, golden.cases[:9]).cached, 240
        )
        child.send_signal(signal.SIGINT)
        _, err = child.communicate(timeout=60)
    assert child.returncode == 130, err


def test_it_quotes_the_assistants_words_and_leaves_a_long_conversation_unscored():
    def case(name, question):
        said = [("user", question), ("assistant", FALSE), ("user", "When?"), ("assistant", TRUE)]
        messages = [{"role": role, "content": text} for role, text in said]
        return jk.Case.from_messages(messages, id=name, context=FACT)

    criterion = {"definition": "It is true.", "levels": {"fail": "No.", "pass": "Yes."}}
    whole = jk.Rubric(criteria={"quality": criterion | {"judges": "conversation"}})
    judge = jk.Judge.create(FLAN, prompt=ENTAILS)
    short, long = judge.run(whole, [case("short", "Price?"), case("long", FILLER * 60)]).verdicts
    assert (short.quote, short.quote_turn) == (FALSE, 2)
    assert long.score is None and long.problem.startswith("too long")
