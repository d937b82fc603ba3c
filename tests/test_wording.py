"""Advice names only what exists, in the reader's terms, and `help()` explains each parameter."""

import ast
import inspect
import re
from operator import attrgetter
from pathlib import Path

import typer

import judgekit as jk
from judgekit import advice
from judgekit.cli import app

PACKAGE = Path(jk.__file__).parent
LIBRARY = {
    path.relative_to(PACKAGE).as_posix(): ast.parse(path.read_text(encoding="utf-8"))
    for path in PACKAGE.rglob("*.py")
    if path.parent.name != "cli" and path.name not in ("advice.py", "link.py")  # Voilà's flags
}
FUNCTIONS = [each for name in jk.__all__ if inspect.isfunction(each := getattr(jk, name))]
ROOT = typer.main.get_command(app)
# These end up as comments in the files that judgekit writes for users.
FILE_COMMENTS = ("# ", "Made from ")
# Advice names these only where they exist: through `either`, `is_in_terminal` or a Python method.
PYTHON_ONLY = {"gate_report", "read_cases", "outputs", "replace", "within"}
TERMINAL_ONLY = {"port", "report", "verdicts"}


def flags(command):
    own = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
    return own.union(*map(flags, getattr(command, "commands", {}).values()))


def calls(name):
    """Each call of an advice function: its place, first word if literal, and keywords."""
    for file, tree in LIBRARY.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") == name:
                first = getattr(node.args[0], "value", None) if node.args else None
                keywords = [each.arg for each in node.keywords if each.arg]
                yield f"{file}:{node.lineno}", first if isinstance(first, str) else "", keywords


def test_no_library_file_spells_a_flag_or_a_command():
    spelled = re.compile(rf"(?<![\w(-])--[a-z]|`judgekit ({'|'.join(ROOT.commands)})\b")
    found = []
    for file, tree in LIBRARY.items():
        nodes = list(ast.walk(tree))
        for_terminal = {each.value for each in nodes if getattr(each, "arg", "") == "terminal"}
        found += [
            f"{file}: {line}"
            for node in nodes
            if isinstance(node, ast.Constant) and node not in for_terminal
            for line in str(node.value).splitlines()
            if spelled.search(line) and not line.startswith(FILE_COMMENTS)
        ]
    assert found == []


def test_every_step_in_advice_exists_in_python_and_in_the_terminal():
    steps = [each for each in calls("step") if each[1]]
    missing = []
    for place, function, keywords in steps:
        parameters = inspect.signature(attrgetter(function)(jk)).parameters
        missing += [f"{place}: {name}" for name in {*keywords} - {*parameters, *TERMINAL_ONLY}]
        with advice.in_terminal():
            words = advice.step(function).strip("`").split()[1:] + list(
                map(advice.option, keywords)
            )
        if function in PYTHON_ONLY:
            continue
        command = ROOT
        for word in words:
            if not word.startswith("--"):
                command = command.commands[word]
            elif word not in flags(command):
                missing.append(f"{place}: {word}")
    assert steps
    assert missing == []


def test_every_option_in_advice_exists_in_python_and_in_the_terminal():
    classes = [each for name in jk.__all__ if inspect.isclass(each := getattr(jk, name))]
    methods = [
        each for owner in classes for _, each in inspect.getmembers(owner, inspect.isroutine)
    ]
    written = [each for each in FUNCTIONS + methods if hasattr(each, "__code__")]
    parameters = {name for each in written for name in inspect.signature(each).parameters}
    named = {name for _, first, keywords in calls("option") for name in (first, *keywords) if name}
    with advice.in_terminal():
        known = flags(ROOT)
        without_flag = {name for name in named if advice.option(name) not in known}
    assert named
    assert named - parameters <= TERMINAL_ONLY
    assert without_flag <= PYTHON_ONLY


def test_every_public_function_explains_each_parameter():
    unexplained = [
        f"{function.__name__}: {name}"
        for function in FUNCTIONS
        for name in inspect.signature(function).parameters
        if not re.search(rf"\b{name}\b", function.__doc__ or "")
    ]
    assert FUNCTIONS
    assert unexplained == []
