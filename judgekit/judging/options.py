"""Goes once its callers have moved."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Options:
    sample: int | None = None
    seed: int | None = None
    repeats: int = 1
    cache: bool = True
    max_calls: Any = None
    expect_models: Any = ()
    progress: bool = True
    not_before: Any = None
    recorded: Any = None
