"""The public interface as answers: names, attributes, arguments, commands and flags."""

import dataclasses
import inspect
from typing import Literal, get_args, get_origin, get_type_hints
from unittest.mock import patch

import typer.main

import judgekit as jk
from tests.release.asking import open_both, run_command

Parameter = inspect.Parameter


def names():
    for name in jk.__all__:
        thing = getattr(jk, name)
        yield name, True
        if not inspect.isclass(thing):
            yield from _arguments(name, thing)
        elif issubclass(thing, BaseException):
            bases = (base.__name__ for base in thing.__mro__[1:-1])
            yield f"{name}/is_a", dict.fromkeys(bases, True)
            yield f"{name}/exit_code", getattr(thing, "exit_code", None)
        else:
            yield from _arguments(name, thing)
            yield from _members(name, thing)


def results():
    """Results go by how they are reached, so their classes are free to move or change name."""
    golden, judge = open_both("curated/chat")
    calibration = jk.Calibration.load(golden, "reports/curated/chat")
    run, accuracy = calibration.run, calibration["accuracy"]
    good, poor = jk.read_cases("inputs/good.jsonl"), jk.read_cases("inputs/poor.jsonl")
    gated, check = jk.gate(golden, judge, good, min_pass_rate=0.8), jk.spot_check(golden, judge)
    certificate, embedded = jk.Certificate.find(golden, "chat"), open_both("curated/embedded")[1]
    found = {
        "golden": golden,
        "golden.settings": golden.settings,
        "golden.settings.sampling": golden.settings.sampling,
        "golden.bars": golden.bars,
        "golden.labels()[]": golden.labels("ana")["c1", "accuracy"],
        "golden.diagnoses()[]": golden.diagnoses()["c4", "accuracy"],
        "golden.consensus()[][]": golden.consensus()["accuracy"]["c5"],
        "golden.consensus()[][].decision": golden.consensus()["accuracy"]["c5"].decision,
        "judge": judge,
        "judge.settings": judge.settings,
        "judge.plan()": judge.plan(golden.rubric, golden.cases),
        "run.usage": run.usage,
        "run.judge": run.judge,
        "run.judge.criteria[]": run.judge.criteria["accuracy"],
        "calibration[]": accuracy,
        "calibration[].grade": accuracy.grade,
        "calibration[].agreement": accuracy.agreement,
        "calibration[].agreement.kappa": accuracy.agreement.kappa,
        "calibration[].bias[]": accuracy.bias["length"],
        "calibration[].disagreements[]": accuracy.disagreements[0],
        "certificate.criteria[]": certificate.criteria["accuracy"],
        "gate().criteria[]": gated.criteria["accuracy"],
        "pass_rate()": jk.pass_rate(golden, run, "accuracy"),
        "regress()": jk.regress(*open_both("pairs/chat"), good, poor),
        "spot_check()": check,
        "spot_check().alarms": check.alarms,
        "spot_check().reveal()": check.reveal(),
        "lint()": jk.lint(golden),
        "lint().findings[]": jk.lint(open_both("graded/ollama")[0]).findings[0],
        "agree()": jk.agree("inputs/table.csv", human="human", judge="judge"),
        "compare()": jk.compare(golden, [embedded, judge]),
        "compare_raters()": jk.compare_raters(golden),
        "tuning_outlook()": jk.tuning_outlook(golden, embedded),
        "tune()": jk.tune(golden, embedded, progress=False),
        "read_sheet()": jk.read_sheet(golden, "inputs/sheet.xlsx"),
    }
    for name, result in found.items():
        yield from _members(name, type(result))
        for attribute in getattr(result, "__dict__", ()):
            if not attribute.startswith("_"):
                yield f"{name}.{attribute}", True


def _members(name, cls):
    """What judgekit gives a class, without what it inherits from a library."""
    own = [base for base in cls.__mro__ if base.__module__.startswith("judgekit")]
    members = {member for base in own for member in vars(base)}
    members |= {*getattr(cls, "model_fields", ()), *getattr(cls, "model_computed_fields", ())}
    if dataclasses.is_dataclass(cls):
        members |= {field.name for field in dataclasses.fields(cls)}
    for member in sorted(members - {"model_config", "model_post_init"}):
        if not member.startswith("_") or member == "__getitem__":
            yield f"{name}.{member}", True
            if inspect.isroutine(method := getattr(cls, member, None)) and callable(method):
                yield from _arguments(f"{name}.{member}", method)


def _arguments(name, function):
    """Only what a caller can rely on is listed, so that a laxer signature lists more."""
    required = []
    # A record's signature is built on first use, which Criterion's had not had in the release.
    if function is jk.Criterion:
        function = function.__init__
    elif hasattr(function, "model_rebuild"):
        function.model_rebuild()
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, parameter in enumerate(parameters):
        if parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            yield f"{name}({parameter.kind.description})", True
            continue
        path = f"{name}({parameter.name})"
        if parameter.kind != Parameter.POSITIONAL_ONLY:
            yield f"{path}/keyword", True
        if parameter.kind != Parameter.KEYWORD_ONLY:
            yield f"{path}/position", position
        if parameter.default is Parameter.empty:
            required.append(parameter.name)
        else:
            yield f"{path}/default", repr(parameter.default)
    yield f"{name}/required", required


def flags():
    # The command line is caught as it starts, so that no module of judgekit is named.
    built, build = [], typer.main.get_command
    with patch("typer.main.get_command", lambda app: built.append(build(app)) or built[-1]):
        run_command("--help")
    yield from _flags("judgekit", built[0])


def _flags(name, command):
    required, position = [], 0
    for parameter in command.params:
        if parameter.param_type_name == "argument":
            position += 1
            spellings = [f"#{position}"]
        else:
            spellings = [*parameter.opts, *parameter.secondary_opts]
        required += spellings[:1] * parameter.required
        for spelling in spellings:
            path = f"{name} {spelling}"
            yield f"{path}/takes_value", not getattr(parameter, "is_flag", False)
            if parameter.multiple or parameter.nargs == -1:
                yield f"{path}/repeatable", True
            if parameter.default is not None:
                yield f"{path}/default", parameter.default
            for choice in _choices(get_type_hints(command.callback).get(parameter.name)):
                yield f"{path}/accepts/{choice}", True
    yield f"{name}/required", required
    for word, inner in getattr(command, "commands", {}).items():
        yield from _flags(f"{name} {word}", inner)


def _choices(annotation):
    if get_origin(annotation) is Literal:
        return get_args(annotation)
    return [choice for inner in get_args(annotation) for choice in _choices(inner)]
