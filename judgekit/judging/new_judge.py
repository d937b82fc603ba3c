"""A commented judge file to start from."""

import json

from judgekit import workspace
from judgekit.errors import InputError
from judgekit.files import PathLike, write_text
from judgekit.judging.judge import Judge
from judgekit.judging.model_names import EMBEDDED_MODEL


def new_judge(
    set_path: PathLike,
    name: str,
    *,
    model: str = EMBEDDED_MODEL,
    base_url: str | None = None,
) -> Judge:
    """Write a commented judge file to start from, as judges/<name>.toml in a set's folder.

    Args:
        set_path: The set's folder.
        name: The judge's name, which is also the file's.
        model: The provider and the model. By default, a small one that runs on this machine.
        base_url: The server's address, if it is not the provider's usual one.
    """
    path = workspace.locate(set_path) / "judges" / f"{workspace.file_name(name, 'judge')}.toml"
    if path.exists():
        raise InputError(f"{path} exists already. Edit it, or choose another name.")
    judge = Judge.create(model, name=name, base_url=base_url)
    head = "format = 1\n\n# provider/model. Name a dated version: an alias can change under you.\n"
    quoted = json.dumps(judge.settings.model, ensure_ascii=False)
    write_text(path, f"{head}model = {quoted}\n\n{judge.kind.starter(judge.settings)}")
    return Judge.open(path)
