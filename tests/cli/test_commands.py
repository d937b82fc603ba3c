import csv
import io
import json
import os
import subprocess
import sys
import tomllib
from contextlib import redirect_stdout
from pathlib import Path

import pytest

import judgekit as jk
from judgekit.cli import main
from tests.judges import labelled_set, replies, wrong_on
from tests.support import PROJECT, write_lines

HEAVY = {"ctranslate2", "httpx", "IPython", "matplotlib", "nbformat", "numpy", "pandas", "scipy"}
HEAVY |= {"judgekit.golden.golden_set"}


def imported_by(*command):
    line = [sys.executable, "-X", "importtime", "-m", "judgekit", *command]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    return {entry.rpartition("|")[2].strip() for entry in done.stderr.splitlines()}


@pytest.mark.parametrize("command", [[], ["gate"], ["new", "judge"]])
def test_help_imports_no_heavy_library(command):
    imported = imported_by(*command, "--help")
    assert "typer" in imported
    assert not imported & HEAVY


@pytest.mark.slow
def test_calibrating_without_a_report_loads_nothing_that_draws_or_renders(certified):
    imported = imported_by("calibrate", certified.golden.path, "chat", "--no-report")
    assert "pandas" in imported
    assert not imported & {"IPython", "jupyter_client", "matplotlib", "nbformat", "sklearn"}


@pytest.mark.slow
@pytest.mark.parametrize("command", [["run"], ["gate", "--check"]])
def test_running_a_judge_and_checking_its_certificate_need_no_pandas(certified, command):
    imported = imported_by(*command, certified.golden.path, "chat")
    assert "pydantic" in imported
    assert "pandas" not in imported


def test_calibrating_without_a_report_keeps_the_verdicts_and_no_older_report(cli, certified):
    golden, folder = certified.golden, Path("reports/replies/chat")
    folder.mkdir(parents=True)
    for name in ("report.html", "report.ipynb"):
        (folder / name).write_text("An older report")
    certified.certificate.unlink()
    found = cli("calibrate", golden.path, "chat", "--no-report", "--json").json
    assert (found["report"], found["may_gate"]) == (None, True)
    assert Path(found["certificate"]) == certified.certificate
    assert not list(folder.glob("report.*"))
    stored = jk.Calibration.load(golden, folder).to_dict()["criteria"]["quality"]
    assert stored["kappa_ci"] == found["criteria"]["quality"]["kappa_ci"]
    assert cli("calibrate", golden.path, "chat", "--no-report", "-p", "title=Mine").code == 2


@pytest.mark.parametrize("command", [[], ["gate"], ["new"], ["new", "set"]])
def test_help_lists_no_flag_as_taking_a_value(cli, command):
    shown = cli(*command, "--help").out
    assert "--help" in shown
    assert "bool" not in shown.lower()


def test_the_version_is_the_projects(cli):
    version = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["version"]
    assert cli("--version") == (0, f"judgekit {version}\n", "")


def test_a_command_leaves_the_process_as_it_found_it(cli):
    def settings():
        return sys.stdout.errors, sys.excepthook

    before = settings()
    assert cli("lint", "golden/missing").code == 2
    assert settings() == before


def test_a_command_prints_to_whatever_stands_in_for_standard_output():
    with redirect_stdout(io.StringIO()) as out, pytest.raises(SystemExit):
        main(["init", "team", "--json"])
    assert json.loads(out.getvalue())


@pytest.mark.parametrize("crash", [MemoryError, ZeroDivisionError])
def test_a_crash_is_no_answer_and_never_red(monkeypatch, capsys, crash):
    def fail(*_):
        raise crash

    monkeypatch.setattr(jk.GoldenSet, "open", fail)
    with pytest.raises(SystemExit) as stop:
        main(["gate", "golden/replies", "chat", "--check", "--json"])
    out, err = capsys.readouterr()
    assert (stop.value.code, json.loads(out)["reason"]["code"]) == (3, "check_not_finished")
    assert ("Traceback" in err) == (crash is not MemoryError)


@pytest.mark.parametrize("home", ["golden", "evals/golden", "sets"])
def test_git_stages_no_judged_text_wherever_the_set_lies(cli, home):
    subprocess.run(["git", "init", "--quiet"], check=True)
    Path(home).mkdir(parents=True)
    cli("new", "set", f"{home}/s")
    jk.new_judge(f"{home}/s", "rules", model="python/rules.py:judge")
    Path(home, "s/judges/rules.py").write_text("def judge(*_):\n    return 'helpful'\n")
    write_lines("outputs.jsonl", [{"output": "A private reply."}])
    assert cli("run", f"{home}/s", "rules", "--cases", "outputs.jsonl").code == 0
    assert any("private" in path.read_text() for path in Path("reports").rglob("*.jsonl"))
    subprocess.run(["git", "add", "--all"], check=True)
    staged = subprocess.check_output(["git", "grep", "--cached", "-l", "private"], text=True)
    assert staged.split() == ["outputs.jsonl"]


def test_text_that_the_output_encoding_lacks_is_escaped():
    Path("t.csv").write_text("human,judge\n良,良\n悪,良\n", encoding="utf-8")
    line = [sys.executable, "-m", "judgekit", "agree", "t.csv", "--levels", "悪,良"]
    line += ["--human", "human", "--judge", "judge"]
    windows = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert rb"\u826f" in subprocess.run(line, env=windows, capture_output=True, check=True).stdout


def test_init_again_keeps_what_the_user_changed(cli):
    cli("init", "team")
    rubric = Path("team/golden/support-replies/golden.toml")
    rubric.write_text("# Mine")
    assert cli("init", "team").code == 0
    assert rubric.read_text() == "# Mine"


@pytest.mark.parametrize(
    ("model", "temperature"),
    [("openai/gpt-4.1-2025-04-14", 0), ("openai/o3-2025-04-16", None), ("ollama/llama3:8b", 0)],
)
def test_a_new_judge_is_ready_for_a_dry_run_and_is_never_overwritten(cli, model, temperature):
    golden = labelled_set(replies(2, 1))
    path = cli("new", "judge", golden.path, "mine", "--model", model, "--json").json["judge"]
    assert jk.Judge.open(path).settings.temperature == temperature
    assert cli("run", golden.path, "mine", "--dry-run", "--json").json["calls"] == 3
    assert cli("new", "judge", golden.path, "mine").code == 2
    assert jk.Judge.open(path).settings.model == model


def test_a_mapping_is_given_once(cli, certified):
    rows = "".join(f"{row['output']},x\n" for row in replies(25, 0, prefix="n"))
    Path("new.csv").write_text(f"reply,other\n{rows}")
    outputs = (certified.golden.path, "chat", "--cases", "new.csv")
    assert cli("run", *outputs, "--map", "output=reply", "--dry-run").code == 0
    assert cli("run", *outputs, "--map", "output=typo").code == 2
    assert certified.golden.columns == {}
    assert cli("run", *outputs, "--map", "output=reply").code == 0
    assert cli("run", *outputs, "--map", "output=other").code == 0
    assert certified.golden.columns == {"output": "reply"}
    assert cli("run", *outputs, "--json").json["calls"] == 0
    assert cli("spot-check", *outputs, "--json").json["remaining"] == 20
    assert cli("gate", *outputs, "--min-pass-rate", 0.5).code == 0


def test_a_certificate_is_the_same_from_python_and_from_the_terminal(cli, certified):
    from_python = certified.certificate.read_text()
    cli("calibrate", certified.golden.path, "chat", "--no-report")
    assert certified.certificate.read_text() == from_python


def test_export_writes_the_stored_disagreements(cli):
    golden = labelled_set(cases := replies(3, 2))
    jk.new_judge(golden.path, "scripted")
    command = ("export", golden.path, "scripted", "--out", "out.csv", "--disagreements")
    assert "judgekit calibrate" in cli(*command).err
    jk.certify(golden, wrong_on(cases, {"c4"})).save()
    assert cli(*command).code == 0
    with Path("out.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [(row["case"], row["direction"]) for row in csv.DictReader(file)]
    assert rows == [("c4", "lenient")]


def test_an_error_is_one_json_object_too(cli):
    outcome = cli("lint", "golden/missing", "--json")
    assert outcome.code == 2
    assert "golden/missing" in outcome.json["error"]
