"""Notebooks run on the interpreter that judgekit runs on, whatever kernels are registered."""

from typing import Any

from jupyter_client.kernelspec import NATIVE_KERNEL_NAME, KernelSpecManager
from jupyter_client.manager import AsyncKernelManager

KERNEL = {"name": NATIVE_KERNEL_NAME, "display_name": "Python 3", "language": "python"}


class OwnKernelOnly(KernelSpecManager):
    """With no folder of registered kernels to search, Jupyter offers the running interpreter."""

    def _kernel_dirs_default(self) -> list[str]:
        return []

    def get_kernel_spec(self, kernel_name: str) -> Any:
        """A kernel would log that its loopback ports are not encrypted, and its own shutdown."""
        spec = super().get_kernel_spec(kernel_name)
        spec.argv = [*spec.argv, "--IPKernelApp.log_level=CRITICAL"]
        return spec


class OwnKernelManager(AsyncKernelManager):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options, kernel_spec_manager=OwnKernelOnly())
