"""The kinds of judge. To add one, subclass `Kind` in a file of its own and list it in KINDS."""

from collections.abc import Collection, Mapping

from judgekit.errors import InputError, choices
from judgekit.judging import model_names
from judgekit.judging.kinds.base import Kind
from judgekit.judging.kinds.cascade import Cascade
from judgekit.judging.kinds.chat.kind import Chat
from judgekit.judging.kinds.embedded.kind import Embedded
from judgekit.judging.kinds.fitted import Fitted
from judgekit.judging.kinds.function.kind import Function
from judgekit.judging.kinds.outside import Outside
from judgekit.judging.settings import JudgeSettings

KINDS = (Chat(), Embedded(), Function(), Outside())
_BY_PROVIDER = {provider: kind for kind in KINDS for provider in kind.providers}


def kind_of(
    model: str, escalates_to: str | None = None, jury: Mapping[str, str] | None = None
) -> Kind:
    """The kind of a `provider/model`. A fitted judge has a `jury`, if only an empty one."""
    # A stored run may name a chat provider that only a later release knows.
    kind: Kind = _BY_PROVIDER.get(model.partition("/")[0], KINDS[0])
    kind = Cascade(kind, kind_of(escalates_to)) if escalates_to else kind
    return kind if jury is None else Fitted(kind, {name: kind_of(m) for name, m in jury.items()})


def check_settings(settings: JudgeSettings) -> None:
    """Refuse an unknown provider, and whatever the judge's kind refuses."""
    if not settings.model_name or settings.provider not in _BY_PROVIDER:
        raise InputError(
            f"model: write it as provider/model, such as {model_names.EXAMPLE_MODEL}. "
            + choices(settings.provider, _BY_PROVIDER)
        )
    kind_of(settings.model).check(settings)


def alias_warning(model: str, answered: Collection[str] = ()) -> str | None:
    """A warning if a provider can point this name at another model."""
    return model_names.unpinned_warning(model, answered) if kind_of(model).has_aliases else None
