"""What judgekit raises, and the exit code that each error gives on the command line.

JudgekitError
├── InputError              2: a file or an argument is wrong
│   └── MergeConflictError     a file holds both sides of an unfinished git merge
└── NoAnswerError           3: there is no answer that could be trusted
    ├── RunStoppedError        a bad key, model or parameter, spent quota, or the cap on calls
    └── CertificateError       the certificate is missing, too weak, stale or suspended
"""

import difflib
from collections.abc import Iterable

from judgekit.reasons import Reason


class JudgekitError(Exception):
    """An expected error. Its message names the place, the cause and the remedy.

    Its notes hold a provider's own words, which can echo a case. Its `reason`, if it has one,
    holds no text of a case, and so may go into the files that CI shows.
    """

    exit_code = 2

    def __init__(self, message: str, *, reason: Reason | None = None) -> None:
        super().__init__(message)
        self.reason = reason

    def _render_traceback_(self) -> list[str]:
        # IPython shows these lines in place of a traceback, which would only bury them.
        return [f"{type(self).__name__}: {self}", *getattr(self, "__notes__", ())]


class InputError(JudgekitError):
    """A file or an argument is wrong. Nothing was changed."""


class MergeConflictError(InputError):
    """A file holds git's conflict markers, and a person must choose between the two sides."""


class NoAnswerError(JudgekitError):
    """No trustworthy answer can be given."""

    exit_code = 3


class RunStoppedError(NoAnswerError):
    """Going on would only repeat a failure. Finished calls are in the cache."""


class CertificateError(NoAnswerError):
    """The judge holds no valid certificate for this use."""


class JudgekitWarning(UserWarning):
    """Work went on, but something needs a look."""


def choices(wrong: str, valid: Iterable[str]) -> str:
    """End a message about a wrong name with the likeliest right one and all the valid ones."""
    names = list(valid)
    if not names:
        return "There are none yet."
    close = difflib.get_close_matches(wrong, names, n=1)
    guess = f"Did you mean {close[0]!r}? " if close else ""
    return f"{guess}Choose from: {', '.join(names[:30])}{', …' if len(names) > 30 else ''}."
