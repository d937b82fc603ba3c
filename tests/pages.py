"""Reading the examples out of the README and the manual."""

import re
import shlex

from tests.support import PROJECT


def text_of(page):
    return (PROJECT / page).read_text(encoding="utf-8")


def examples(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def commands(script):
    lines = (shlex.split(line, comments=True) for line in script.replace("\\\n", "").splitlines())
    return [line[1:] for line in lines if line[:1] == ["judgekit"]]
