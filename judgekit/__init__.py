"""judgekit tells a team whether its LLM judge can be trusted.

__init__.pyi lists the public names. Each is imported on first use, so the package starts at once.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
