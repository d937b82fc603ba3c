"""Where each provider lives, and how it wants its key."""

import os
import re
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import SplitResult, quote, urlsplit

from judgekit.errors import RunStoppedError

_PATHS = {"openai": "/chat/completions", "anthropic": "/v1/messages", "ollama": "/api/chat"}


@dataclass(frozen=True)
class Provider:
    base_url: str | None
    key_env: str
    url_env: str | None = None
    style: Literal["openai", "anthropic", "ollama"] = "openai"
    key_header: str = "Authorization"
    hosted: bool = True
    body: dict[str, Any] = field(default_factory=dict)

    def address(self, base_url: str | None, model: str, api_version: str | None = None) -> str:
        """The URL to post to: from the judge file, else the environment, else the usual one."""
        base = base_url or os.environ.get(self.url_env or "", "").strip() or self.base_url
        if base is None:
            raise RunStoppedError(f"Set {self.url_env}, or base_url in the judge file.")
        try:
            parts = self._split(base)
        except ValueError:
            # The address is not repeated: one from the environment can hold a password.
            source = "base_url" if base_url else self.url_env
            raise RunStoppedError(f"{source} is not a valid http:// or https:// address.") from None
        path = parts.path.rstrip("/").removesuffix(_PATHS[self.style])
        if self.style != "openai":
            path = path.removesuffix("/v1")
        elif self is PROVIDERS["azure"]:
            if path in ("", "/openai"):
                path = f"/openai/deployments/{quote(model)}" if api_version else "/openai/v1"
            if api_version:
                parts = parts._replace(query=f"api-version={api_version}")
        return parts._replace(path=path + _PATHS[self.style]).geturl()

    def _split(self, base: str) -> SplitResult:
        if self.style == "ollama" and "://" not in base:
            # OLLAMA_HOST is often what the server listens on: a bare host, a port, or 0.0.0.0.
            base = "http://" + re.sub(r"^(0\.0\.0\.0|(?=:\d))", "127.0.0.1", base).rstrip("/")
            base += "" if urlsplit(base).port else ":11434"
        parts = urlsplit(base)
        host = (parts.hostname or "").encode("idna")
        if parts.scheme not in ("http", "https") or not host or parts.port == 0:
            raise ValueError
        return parts

    def is_home(self, url: str) -> bool:
        """Whether the URL is the provider's own hosted service, not a server that imitates it."""
        home = urlsplit(self.base_url).hostname if self.base_url else "azure.com"
        return self.hosted and f".{urlsplit(url).hostname}".endswith(f".{home}")


PROVIDERS = {
    "openai": Provider("https://api.openai.com/v1", "OPENAI_API_KEY", "OPENAI_BASE_URL"),
    "azure": Provider(None, "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_ENDPOINT", key_header="api-key"),
    "openrouter": Provider(
        "https://openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
        # Left alone, it drops parameters that an upstream lacks and cuts long prompts.
        body={
            "provider": {"require_parameters": True},
            "plugins": [{"id": "context-compression", "enabled": False}],
        },
    ),
    "gemini": Provider("https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
    "anthropic": Provider(
        "https://api.anthropic.com",
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_BASE_URL",
        style="anthropic",
        key_header="x-api-key",
    ),
    "ollama": Provider(
        "http://localhost:11434", "OLLAMA_API_KEY", "OLLAMA_HOST", style="ollama", hosted=False
    ),
    "vllm": Provider("http://localhost:8000/v1", "VLLM_API_KEY", hosted=False),
    "llamacpp": Provider("http://localhost:9931/v1", "LLAMA_API_KEY", hosted=False),
    "lmstudio": Provider("http://localhost:1234/v1", "LM_API_TOKEN", hosted=False),
}
