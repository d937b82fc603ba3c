"""The contents of a judge file."""

import re
from typing import Any, Literal, Self
from urllib.parse import parse_qs, urlsplit

from pydantic import Field, JsonValue, field_validator, model_validator

from judgekit.cases import LongText, Name
from judgekit.conversations.reading import with_parts
from judgekit.files import FORMAT, Format, Keyword, Many, Settings
from judgekit.migrate import judge_table

Evidence = Literal["quote", "claims", "none"]
ServiceTier = Literal["auto", "default", "flex", "priority"]

# As multiples of the usual price: a token that the provider writes to its prompt cache, and flex.
CACHE_WRITE_PRICE = 1.25
FLEX_PRICE = 0.5
# Flex answers slowly, and turns calls away while it has no capacity.
FLEX_DEFAULTS = {"timeout": 900, "retries": 30}

# An environment variable in a header.
VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
_SECRET_HEADER = re.compile(r"(?i)(authorization|auth|key|token|secret|password|cookie)$")


class Example(Settings):
    """A worked example for the prompt."""

    input: LongText | None = None
    context: LongText | None = None
    reference: LongText | None = None
    output: LongText
    output_b: LongText | None = None
    level: Name
    note: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _read_messages(cls, data: Any) -> Any:
        return with_parts(data) if isinstance(data, dict) else data


class Prices(Settings):
    """US dollars per million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)


class Fit(Settings):
    """A case's points are the sum of weight * (signal - typical), and `cuts` make them a level."""

    weights: dict[str, float]
    typical: dict[str, float] = Field(default_factory=dict)
    cuts: Many[float]
    fitted_on: Many[Name] = ()

    @property
    def judges(self) -> set[str]:
        """The judges that have a weight, such as `strict` for the signal `strict.level`."""
        return {signal.rpartition(".")[0] for signal in self.weights} - {""}


class TaskSettings(Settings):
    """What can be set for all criteria at the top of the file, or for one in its own table."""

    prompt: str | None = None
    prompt_file: str | None = None
    guidance: str | None = None
    evidence: Keyword[Evidence] = "quote"
    examples: Many[Example] = ()
    probabilities: bool = False
    cuts: Many[float] = ()
    unsure_margin: float = Field(0.1, ge=0, le=1)
    unsure_levels: Many[Name] = ()
    tuned_on: Many[Name] = ()
    metric: str | None = None
    lower_is_better: bool | None = None
    rename: dict[str, str] = Field(default_factory=dict)
    fit: Fit | None = None

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, data: Any) -> Any:
        return judge_table(data)

    @model_validator(mode="after")
    def _check_task(self) -> Self:
        if self.prompt and self.prompt_file:
            raise ValueError("give prompt or prompt_file, not both")
        return self


class JudgeSettings(TaskSettings):
    """A whole judge file. docs/judges.md describes each key."""

    format: Format = FORMAT
    model: str
    base_url: str | None = None
    api_key_env: str | None = Field(None, pattern=r"^[A-Z][A-Z0-9_]*$")
    api_version: str | None = Field(None, pattern=r"^[A-Za-z0-9.-]+$")
    temperature: float | None = Field(None, ge=0)
    max_tokens: int | None = Field(None, ge=1)
    structured: bool = True
    prompt_version: Literal[1] = 1
    extra: dict[str, JsonValue] = Field(default_factory=dict)
    escalate_to: str | None = None
    criteria: dict[str, TaskSettings] = Field(default_factory=dict)
    # None of these is in the fingerprint.
    headers: dict[str, str] = Field(default_factory=dict)
    concurrency: int | None = Field(None, ge=1, le=512)
    service_tier: Keyword[ServiceTier] | None = None
    timeout: float = Field(300, gt=0, le=86_400)
    retries: int = Field(6, ge=0, le=50)
    family: str | None = None
    scores_of: str | None = None
    prices: Prices | None = None
    # US dollars for 1,000 verdicts, for a judge whose cost does not follow from `prices`.
    cost_per_1000: float | None = Field(None, ge=0, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_keys(cls, data: Any) -> Any:
        if isinstance(data, dict) and "api_key" in data:
            raise ValueError(
                "api_key: keys come only from the environment, since this file goes into git. "
                "To use another variable than the provider's own, name it in api_key_env"
            )
        return data

    @model_validator(mode="after")
    def _wait_longer_for_flex(self) -> Self:
        if self.service_tier == "flex":
            unset = FLEX_DEFAULTS.keys() - self.model_fields_set
            vars(self).update({key: FLEX_DEFAULTS[key] for key in unset})
        return self

    @field_validator("model")
    @classmethod
    def _provider_in_lower_case(cls, model: str) -> str:
        provider, slash, name = model.strip().partition("/")
        return provider.lower() + slash + name

    @field_validator("base_url")
    @classmethod
    def _plain_address(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url.strip())
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("must be an address that starts with http:// or https://")
        if parts.username or parts.password or parse_qs(parts.query).keys() - {"api-version"}:
            raise ValueError("must hold no password or key: keys come only from the environment")
        return url.strip().rstrip("/")

    @field_validator("headers")
    @classmethod
    def _plain_headers(cls, headers: dict[str, str]) -> dict[str, str]:
        for name, value in headers.items():
            if not re.fullmatch(r"[A-Za-z0-9_.-]+", name):
                raise ValueError("a header's name has only letters, digits and dashes")
            if name.lower() in ("content-length", "transfer-encoding"):
                raise ValueError(f"judgekit sets {name} itself")
            if not (value.isascii() and value.isprintable()):
                raise ValueError(f"{name} must be one line of ASCII")
            if "$" in VARIABLE.sub("", value):
                raise ValueError(f"in {name}, write a variable as ${{NAME}}")
            if _SECRET_HEADER.search(name) and not VARIABLE.search(value):
                raise ValueError(
                    f"{name} must come from the environment, since this file goes into git. "
                    'Write it as "${NAME}"'
                )
        return headers

    @field_validator("extra")
    @classmethod
    def _only_more_fields(cls, extra: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if taken := sorted(extra.keys() & {"model", "messages", "stream"}):
            raise ValueError(f"judgekit sets {' and '.join(taken)} itself")
        return extra

    @property
    def provider(self) -> str:
        return self.model.partition("/")[0]

    @property
    def model_name(self) -> str:
        return self.model.partition("/")[2]

    @property
    def fits(self) -> list[Fit]:
        return [each.fit for each in (self, *self.criteria.values()) if each.fit]

    def cost(
        self,
        input_tokens: int | None,
        output_tokens: int | None,
        cache_write_tokens: int | None = None,
        service_tier: str | None = None,
    ) -> float | None:
        """US dollars, if the prices and both counts are known. Cache writes are among the input."""
        if self.prices is None or input_tokens is None or output_tokens is None:
            return None
        billed = input_tokens + (CACHE_WRITE_PRICE - 1) * (cache_write_tokens or 0)
        dollars = (billed * self.prices.input + output_tokens * self.prices.output) / 1e6
        return dollars * FLEX_PRICE if service_tier == "flex" else dollars

    def for_criterion(self, name: str) -> TaskSettings:
        """The top-level settings, overridden by the criterion's own table."""
        own = self.criteria.get(name, TaskSettings())
        values = {key: getattr(self, key) for key in TaskSettings.model_fields}
        if own.prompt or own.prompt_file:
            values |= {"prompt": None, "prompt_file": None}
        return TaskSettings(**values | {key: getattr(own, key) for key in own.model_fields_set})
