"""What is asked of the released workspace. Each area yields names and answers, on a fresh copy."""

from pathlib import Path

import judgekit as jk
from tests.release import interface
from tests.release.asking import command, open_both, open_set

SETS = ("curated", "functions", "spread", "random", "by_verdict", "pairs", "graded", "placeholder")
DRAWN = ("spread", "random", "by_verdict")
CACHED = (
    *("curated/chat", "curated/embedded", "curated/tuned", "curated/cascade", "pairs/chat"),
    *("graded/anthropic", "graded/ollama", "graded/template"),
)
FUNCTIONS = tuple(
    f"functions/{n}" for n in ("plain", "fstring", "importing", "helped", "in-memory")
)
CERTIFIED = (
    *CACHED,
    *FUNCTIONS,
    *(f"{name}/plain" for name in DRAWN),
    # Certifying the suspended judge adds its spot check's cases to the set, so it comes last.
    *("functions/outside", "functions/drifting"),
)


def labels():
    """Labels, hold-out membership and the order of pairs. No correction applies to these."""
    for name in SETS:
        golden = open_set(name)
        yield f"{name}/cases", " ".join(f"{case.id}:{case.digest}" for case in golden.cases)
        yield f"{name}/held_out", [case.id for case in golden.cases if golden.is_held_out(case)]
        for rater in golden.raters():
            yield f"{name}/labels/{rater}", _levels(golden.labels(rater))
            yield f"{name}/stale/{rater}", _levels(golden.stale_labels(rater))
        for criterion, cases in golden.consensus().items():
            settled = [f"{case}:{each.level}:{each.source}" for case, each in cases.items()]
            yield f"{name}/consensus/{criterion}", " ".join(settled)
        causes = golden.diagnoses().items()
        yield f"{name}/diagnoses", [f"{case}:{each.cause}" for (case, _), each in causes]
    # Every row of the pairs' sheet says "a", so its labels tell which side was shown first.
    for name, sheet in (("curated", "sheet"), ("pairs", "pairs-sheet")):
        jk.read_sheet(open_set(name), f"inputs/{sheet}.xlsx")
        yield f"{name}/from_sheet", _levels(open_set(name).labels("cy"))


def _levels(by_key):
    return " ".join(f"{case}:{x.level}:{x.source}" for (case, _), x in sorted(by_key.items()))


def verdicts():
    for name in CACHED:
        golden, judge = open_both(name)
        run = judge.run(golden.rubric, golden.cases, max_calls=0, progress=False)
        yield name, {"calls": run.usage.calls, "scores": _scores(run)}
    yield "saved", _scores(jk.Run.load("inputs/poor-verdicts.jsonl"))
    yield "run", command("run golden/graded template --repeats 2")
    yield "plan", command("run golden/curated chat --dry-run")


def _scores(run):
    return " ".join(f"{verdict.case}:{verdict.score}" for verdict in run.verdicts)


def certificates():
    for name in CERTIFIED:
        golden, judge = open_both(name)
        stored = jk.Certificate.find(golden, judge.name)
        yield f"{name}/valid", jk.check_certificate(golden, judge).valid
        yield f"{name}/age_days", stored.age_days
        yield f"{name}/grade", {key: each.grade for key, each in stored.criteria.items()}
    for name in ("curated chat", "curated embedded", "functions drifting"):
        yield f"check/{name.replace(' ', '/')}", command(f"gate golden/{name} --check")


def calibrations():
    stored = jk.Calibration.load(open_set("curated"), "reports/curated/chat")
    yield "stored", stored.to_dict()
    yield "stored/columns", dict.fromkeys(stored.cases().columns, True)
    yield "stored/disagreements", list(stored.cases(disagreements=True)["case"])
    for name in SETS:
        rows = jk.history(open_set(name)).to_dict("records")
        yield f"history/{name}", {row["judge"]: row for row in rows}
    headline = ("grade", "n", "kappa", "agreement", "false_pass", "false_fail", "confusion")
    for name in CERTIFIED:
        if name in FUNCTIONS[1:]:
            continue
        for criterion, found in jk.certify(*open_both(name), progress=False).criteria.items():
            figures = found.to_dict()
            kept = (key for key in figures if key.removesuffix("_ci") in headline)
            yield f"{name}/{criterion}", {key: figures[key] for key in kept}


def gates():
    chat = "gate golden/curated chat --min-pass-rate"
    yield "green", command(f"{chat} 0.8 --cases inputs/good.jsonl")
    red = command(f"{chat} 0.8 --verdicts inputs/poor-verdicts.jsonl --baseline launch")
    yield "red", red | {"fell": bool(red.get("changes"))}
    yield "corrected", _headline(f"{chat} 0.8 --cases inputs/good.jsonl --corrected")
    for name in ("drifting", "helped"):
        line = f"gate golden/functions {name} --min-pass-rate 0.8 --cases inputs/good.jsonl"
        yield name, _headline(line)
    line = "gate golden/functions outside --min-pass-rate 0.6 --verdicts inputs/scores.jsonl"
    yield "outside", _headline(line)
    for name in DRAWN:
        line = f"gate golden/{name} plain --min-pass-rate 0.55 --cases inputs/population.jsonl"
        yield f"{name}/raw", _headline(line)
        yield f"{name}/corrected", _headline(f"{line} --corrected")
        golden, judge = open_both(f"{name}/plain")
        run = judge.run(golden.rubric, jk.read_cases("inputs/good.jsonl"), progress=False)
        yield f"{name}/pass_rate", jk.pass_rate(golden, run, "accuracy").to_dict()
    yield "regress", command("regress golden/pairs chat inputs/good.jsonl inputs/poor.jsonl")


def _headline(line):
    answer = command(line)
    figures = answer.get("criteria", {}).get("accuracy", {})
    kept = ("pass_rate", "corrected_pass_rate")
    return {"exit": answer["exit"], "status": answer.get("status")} | {
        key: figures.get(key) for key in kept
    }


def spot_checks():
    yield "unrevealed", command("spot-check golden/curated chat")
    suspended = command("spot-check golden/functions drifting")
    yield "suspended", suspended | {"raised": bool(suspended["alarms"])}
    yield "drawn", command("spot-check golden/functions plain --cases inputs/good.jsonl")


def analyses():
    for name in SETS:
        found = command(f"lint golden/{name}")
        codes = {each["code"]: True for each in found["findings"]}
        # A new finding may turn the exit code from 0 to 1.
        yield f"lint/{name}", {"codes": codes} | ({"exit": 1} if found["exit"] == 1 else {})
    yield "lint/keys", dict.fromkeys(found, True) | dict.fromkeys(found["findings"][0], True)
    yield "agree", command("agree inputs/table.csv --human human --judge judge --pass pass")
    yield "compare", command("compare golden/curated embedded chat")
    yield "raters", jk.compare_raters(open_set("curated")).frame().to_dict("index")
    yield "outlook", command("tune golden/curated chat --dry-run")
    yield "tune", command("tune golden/curated embedded --name again")


def commands():
    """The --json keys of the commands that no other area runs."""
    lines = {
        "init": "init fresh",
        "new-set": "new set golden/empty",
        "new-judge": "new judge golden/empty first",
        "import": "import inputs/table.csv golden/table --label quality=human --rater ana",
        "draw": "draw inputs/population.jsonl golden/more --size 20 --rubric inputs/rubric.toml",
        "sheet": "sheet golden/curated --rater dee --limit 2",
        "export": "export golden/curated chat --out table.csv",
        "error": "lint golden/absent",
    }
    for name, line in lines.items():
        yield name, _keys(line)


def reports():
    """As `commands`, for the two that start a kernel."""
    for name in ("calibrate", "report"):
        yield name, _keys(f"{name} golden/functions plain")
        yield f"{name}/written", Path("reports/functions/plain/report.html").exists()


def _keys(line):
    answer = command(line)
    return dict.fromkeys(answer, True) | {"exit": answer["exit"]}


AREAS = {
    area.__name__: area
    for area in (
        *(labels, verdicts, certificates, calibrations, gates, spot_checks, analyses),
        *(commands, reports, interface.names, interface.results, interface.flags),
    )
}
