"""A set whose names are long or in other scripts, for reports and plots."""

import json
import random

import judgekit as jk
from tests.support import make_set, write_lines

LEVELS = {
    "factual_consistency_with_source": [
        *("very poor", "below average", "acceptable", "above average", "excellent"),
    ],
    "回答の正確さと根拠": [
        "まったく根拠がない",
        "부분적으로 정확함",
        "पूरी तरह से सही उत्तर",
        "ถูกต้องครบถ้วนสมบูรณ์",
    ],
}
TAGS = ["請求と支払い", "배송 문의", "धनवापसी", "การคืนเงิน", "<b>&$x$", "enterprise_" * 8]


def awkward_calibration():
    """Thirty outputs of 600 to 690 words, with a judge that is often one level off."""
    chance = random.Random(0)
    cases = [
        {"id": f"c{i}", "output": f"Reply{i} " + "so " * (599 + 3 * i), "tags": [TAGS[i % 6]]}
        for i in range(30)
    ]
    rubric, labels, said = "", [], {}
    for name, levels in LEVELS.items():
        rubric += f'[criteria."{name}"]\ndefinition = "It is right."\npass = "{levels[2]}"\n'
        rubric += f'[criteria."{name}".levels]\n'
        rubric += "".join(f'"{level}" = {json.dumps(level)}\n' for level in levels)
        for case in cases:
            rank = chance.randrange(len(levels))
            labels.append({"case": case["id"], "criterion": name, "level": levels[rank]})
            said[case["output"], name] = levels[max(rank - (chance.random() < 0.25), 0)]
    write_lines("golden/replies/labels/first.jsonl", labels)
    golden = make_set(cases, rubric=rubric)
    judge = jk.Judge.from_function(
        lambda case, criterion: said[case.output, criterion.name], name="a_judge_" * 6 + "v2"
    )
    return jk.certify(golden, judge)
