import pytest

import judgekit as jk
from tests.judging.support import MODEL, RUBRIC, write_judge

LOCAL = "local/google/flan-t5-base"


def abilities(kind):
    found = {
        "called": kind.can_be_called,
        "free": kind.is_free,
        "probability": kind.gives_probability,
    }
    return " ".join([kind.name, *(name for name, holds in found.items() if holds)])


@pytest.mark.parametrize(
    ("model", "second", "expected"),
    [
        (MODEL, None, "chat called"),
        (LOCAL, None, "embedded called free probability"),
        ("python/rules.py:judge", None, "function called"),
        ("Outside/gpt-4.1", None, "outside"),
        (LOCAL, MODEL, "cascade called"),
        (LOCAL, LOCAL, "cascade called free probability"),
    ],
)
def test_a_judge_and_its_card_say_what_can_be_done(model, second, expected, workspace):
    (workspace / "rules.py").write_text("def judge(case, criterion): ...")
    write_judge("second.toml", model=second or MODEL)
    judge = jk.Judge.create(model, escalate_to=second and "second")
    card = judge.card(RUBRIC)
    assert abilities(judge.kind) == abilities(card.kind) == expected
    assert "kind" not in card.model_dump()
