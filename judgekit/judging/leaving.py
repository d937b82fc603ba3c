"""Names that go once their callers have moved."""

from typing import Any


class Kind(str):
    judge: Any

    @classmethod
    def of(cls, name: str, judge: Any) -> "Kind":
        kind = cls(name)
        kind.judge = judge
        return kind

    @property
    def can_be_called(self) -> bool:
        return bool(self.judge.can_be_probed)

    @property
    def is_free(self) -> bool:
        return bool(self.judge.is_free)

    @property
    def first(self) -> Any:
        judge = self.judge
        keys: Any = {"escalate_to": None, "fit": None, "criteria": {}}
        return type(judge)(judge.settings.model_copy(update=keys), judge.name, judge.path).kind

    @property
    def number(self) -> Any:
        return self.judge.number

    @property
    def tuning(self) -> str | None:
        if self.judge.settings.fits:
            return None
        return "escalation" if self.judge.second() else "examples" if self == "chat" else None
