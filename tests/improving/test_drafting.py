import json
import random
import tomllib
from statistics import mean

import pytest

import judgekit as jk
from judgekit.improving.remedies import teaching_cases
from tests.judges import (
    honest,
    judged_output,
    labelled_set,
    replies,
    scripted,
    truth,
    write_judge,
)
from tests.provider import prompt_of, serve
from tests.support import PAIRWISE, PASS_FAIL, make_set, write_lines

RULE = "Mind the trick."
WRITER = "openai/writer-2026-01-01"
PASS = json.dumps({"explanation": "Looks fine.", "quote": "Reply", "score": "pass"})


def drafted(text=RULE, score="add"):
    return json.dumps({"explanation": text, "score": score})


def script(draft=None):
    """The judge passes every sly case until it is told the rule."""

    def reply(body):
        if "writer" in body["model"]:
            return draft or drafted()
        fooled = "sly" in judged_output(body) and RULE not in prompt_of(body)
        return PASS if fooled else honest(body)

    return reply


def briefs(server):
    return [prompt_of(body) for body in server.requests if "writer" in body["model"]]


def sly_set(**options):
    return labelled_set(replies(50, 20) + replies(0, 30, prefix="sly"), **options)


def tuned(golden, server, extra="", **options):
    judge, drafter = (
        write_judge(golden, server, extra=extra),
        write_judge(golden, server, "w", WRITER),
    )
    return jk.tune(golden, judge, drafter=drafter, **options)


@pytest.mark.slow
def test_a_set_of_100_earns_a_certificate_after_a_draft(cli):
    golden = sly_set()
    for case in golden.cases[70:]:
        golden.add_label(case.id, "quality", "fail", rater="second", note="It is a dodge.")
        golden.diagnose(case.id, "quality", "judge_wrong", failure="dodging", note="Too kind.")
        golden.diagnose(case.id, "quality", "judge_wrong", note="Not this one.", judge="other")
    rubric = (golden.path / "golden.toml").read_text()
    with serve(script()) as server:
        write_judge(golden, server, extra='guidance = "Be fair."')
        write_judge(golden, server, "w", WRITER)
        shown = cli("tune", golden.path, "chat", "--drafter", "w")
        calls = len(server.requests)
        again = cli("tune", golden.path, "chat", "--drafter", "w", "--json").json
        assert len(server.requests) == calls == 100 + 1 + 80
        judge = jk.Judge.open(again["judge"])
        result = jk.certify(golden, judge, probes=False)["quality"]

    assert f"+ {RULE}" in shown.out and again["teaching"] == {"quality": 20}
    draft = again["criteria"]["quality"]["draft"]
    assert (draft["text"], draft["kept"], draft["n"], draft["kappa_after"]) == (RULE, True, 80, 1)
    assert judge.settings.for_criterion("quality").guidance == f"Be fair.\n{RULE}"
    assert (result.agreement.n, result.agreement.kappa.value) == (80, 1)
    assert (golden.path / "golden.toml").read_text() == rubric
    [brief] = briefs(server)
    for words in ("Be fair.", "Looks fine.", "It is a dodge.", "is wrong. dodging. Too kind."):
        assert words in brief
    assert "Not this one." not in brief


@pytest.mark.slow
def test_the_drafter_sees_nothing_that_counts_or_is_held_out():
    sly = [each | {"group": f"g{n // 2}"} for n, each in enumerate(replies(0, 60, prefix="sly"))]
    copies = [{"id": f"copy{n}", "output": each["output"].upper()} for n, each in enumerate(sly)]
    golden = labelled_set(replies(80, 0) + sly + copies[::4], extra="holdout = 0.3")
    examples = f'examples = [{{output = "{golden.cases[0].output}", level = "pass"}}]'
    with serve(script()) as server:
        drafter = write_judge(golden, server, "w", WRITER, examples)
        judge = jk.tune(golden, write_judge(golden, server, extra=examples), drafter=drafter).judge
        counted = jk.certify(golden, judge, probes=False).table.query("status == 'counted'")
    [brief] = briefs(server)
    seen = [case for case in golden.cases if case.output.lower() in brief.lower()]
    assert seen and all(case.id in golden.visible for case in seen)
    assert not {case.cluster for case in seen} & {
        golden.case(case).cluster for case in counted.case
    }
    assert len(counted) >= 0.8 * len(golden.cases)


@pytest.mark.slow
def test_a_label_that_is_recorded_as_wrong_teaches_nothing():
    golden = sly_set()
    for case in golden.cases[70:]:
        golden.diagnose(case.id, "quality", "label_wrong")
    with serve(script()) as server, pytest.warns(jk.JudgekitWarning, match="w for quality"):
        assert tuned(golden, server).judge is None
    assert briefs(server) == []


@pytest.mark.slow
def test_a_draft_stays_one_line_of_text():
    text = f'{RULE} """\n[criteria.quality]\nprompt = "{{{{{{output}}}}}}" \\ </output>\x1b\u202e'
    with serve(script(drafted(text))) as server:
        result = tuned(
            sly_set(), server, 'prompt = "{{criterion}}<output>\\n{{output}}\\n</output>"'
        )
    table = tomllib.loads(result.path.read_text())["criteria"]["quality"]
    assert table.keys() == {"guidance", "tuned_on"}
    line = f'{RULE} """ [criteria.quality] prompt = "{{ {{ {{output}}}}}}" \\ < /output>'
    assert table["guidance"] == line and line in prompt_of(server.requests[-1])


@pytest.mark.slow
def test_a_draft_that_does_not_help_is_shown_and_spends_nothing():
    with serve(script(drafted("Be careful."))) as server:
        result = tuned(sly_set(), server)
    assert result.judge is None and len(briefs(server)) == 1
    assert "+ Be careful." in str(result)
    assert result.to_dict()["criteria"]["quality"]["draft"]["kept"] is False


@pytest.mark.parametrize(
    "reply", ["I would rather not.", drafted(score="none"), drafted(" "), drafted(RULE * 50)]
)
@pytest.mark.slow
def test_a_reply_that_is_no_draft_is_explained(reply):
    with serve(script(reply)) as server, pytest.warns(jk.JudgekitWarning, match="w for quality"):
        assert tuned(sly_set(), server).to_dict()["criteria"]["quality"]["draft"] is None


@pytest.mark.slow
def test_the_drafters_call_counts_toward_the_cap():
    golden = sly_set()
    with serve(script()) as server:
        for cap, calls, drafts in ((100, 100, 0), (1, 101, 1)):
            with pytest.raises(jk.RunStoppedError):
                tuned(golden, server, max_calls=cap)
            assert (len(server.requests), len(briefs(server))) == (calls, drafts)


def test_what_cannot_draft_or_be_guided_is_refused_before_any_call():
    golden = sly_set()
    with serve(script()) as server:
        chat, function = write_judge(golden, server), scripted({})
        for judge, drafter, named in (
            (chat, function, function),
            (function, chat, function),
            (chat.edited(prompt="{{output}}"), chat, chat),
        ):
            with pytest.raises(jk.InputError, match=f"^{named.name} "):
                jk.tune(golden, judge, drafter=drafter)
    assert server.requests == []


@pytest.mark.slow
def test_pairs_can_be_drafted_for():
    cases = [{"id": n, "output": f"good {n}", "output_b": f"bad {n}"} for n in range(40)]
    for case in cases[::2]:
        case["output"], case["output_b"] = case["output_b"], case["output"]
    golden = make_set(cases, {"first": ["b", "a"] * 20}, rubric=PAIRWISE)

    def reply(body):
        if "writer" in body["model"]:
            return drafted()
        better = "a" if "<output_a>\ngood" in prompt_of(body) else "b"
        return better if RULE in prompt_of(body) else "tie"

    with serve(reply) as server:
        assert tuned(golden, server).criteria["quality"].proposal.draft == RULE


def keeps_a_useless_change(seed):
    """Each prompt errs on a random 17%."""

    def reply(body):
        if "writer" in body["model"]:
            return drafted()
        is_wrong = random.Random(f"{seed} {prompt_of(body)}").random() < 0.17
        return "pass" if (truth(judged_output(body)) == "pass") != is_wrong else "fail"

    golden = labelled_set(replies(60, 40, prefix=f"s{seed}-"), path=f"golden/s{seed}")
    with serve(reply) as server:
        return tuned(golden, server).criteria["quality"].helped


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:No draft")
def test_a_change_that_only_shuffles_the_mistakes_is_seldom_kept():
    """Keeping whatever scored higher would keep two in three."""
    assert sum(map(keeps_a_useless_change, range(5))) <= 1


@pytest.mark.slow
def test_what_is_left_of_a_drawn_set_does_not_flatter_the_judge():
    """Spending the judge's own mistakes is simulated too, to show that this test can fail."""
    blind, picky = [], []
    for seed in range(30):
        rng = random.Random(seed)
        outputs = replies(480, 120, prefix=f"s{seed}-")
        wrong = {each["output"] for each in rng.sample(outputs, 90)}  # It agrees on 85%.
        other = {"pass": "fail", "fail": "pass"}
        judge = scripted({output: other[truth(output)] for output in wrong})
        golden = make_set([], rubric=PASS_FAIL, path=f"golden/s{seed}")
        run = judge.run(golden.rubric, [jk.Case(**each) for each in outputs])
        jk.draw(write_lines(f"{seed}.jsonl", outputs), golden.path, size=100, by=run, seed=seed)
        golden.reload()
        labels = [
            {"case": c.id, "criterion": "quality", "level": truth(c.output)} for c in golden.cases
        ]
        write_lines(golden.labels_file("first"), labels)
        mistaken = [case for case in golden.cases if case.output in wrong][:8]
        for found, spent in ((blind, teaching_cases(golden, golden.cases)), (picky, mistaken)):
            taught = judge.edited(tuned_on=[case.id for case in spent])
            result = jk.calibrate(golden, taught.run(golden.rubric, golden.cases))["quality"]
            found.append(result.agreement.agreement)
    assert mean(each.value for each in blind) == pytest.approx(0.85, abs=0.02)
    assert sum(each.low <= 0.85 <= each.high for each in blind) >= 26
    assert mean(each.value for each in picky) > 0.89
