"""The commands that open a widget: in JupyterLab, or alone in a page behind a link."""

import getpass
from pathlib import Path
from typing import Annotated

import typer

import judgekit as jk
from judgekit import workspace
from judgekit.advice import step
from judgekit.cli import console as c
from judgekit.display import Text, count, some
from judgekit.errors import InputError

LOOPBACK = "127.0.0.1"

JupyterArguments = Annotated[
    list[str] | None,
    typer.Argument(metavar="[-- OPTIONS]", help="For JupyterLab, such as -- --no-browser."),
]
RaterOption = Annotated[
    str | None, typer.Option(help="Whose work this is. By default, your login name.")
]
LinkOption = Annotated[
    bool, typer.Option("--link", help="Print a secret address for someone who has only a browser.")
]
HostOption = Annotated[
    str | None, typer.Option(help="Where the link listens. By default, on this machine alone.")
]
PortOption = Annotated[
    int | None, typer.Option(min=0, max=65535, help="The link's port. By default, any free one.")
]


def review(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A file of outputs.")],
    golden: c.SetArgument,
    arguments: JupyterArguments = None,
    rater: RaterOption = None,
    size: Annotated[int, typer.Option(min=1, help="How many outputs the sample holds.")] = 100,
    seed: Annotated[int, typer.Option(help="Which sample to draw.")] = 0,
    columns: c.MapOption = None,
    encoding: c.EncodingOption = None,
    link: LinkOption = False,
    host: HostOption = None,
    port: PortOption = None,
) -> None:
    """Read outputs before there is a rubric, and make criteria of what is wrong."""
    from judgekit.views.review import review

    address, mapped = _address(link, host, port, arguments), c.pairs(columns, "--map")
    opened = review(
        file, golden, rater=rater, size=size, seed=seed, columns=mapped, encoding=encoding
    )
    code = (
        "from judgekit.views.review import Review\n"
        f"widget = Review(golden, {[case.id for case in opened.cases]}, {opened.rater!r})"
    )
    _open(opened.golden, f"Reviewing as {opened.rater}", code, address, arguments)


def label(
    golden: c.SetArgument,
    arguments: JupyterArguments = None,
    rater: RaterOption = None,
    criteria: c.CriterionOption = None,
    limit: c.LimitOption = None,
    link: LinkOption = False,
    host: HostOption = None,
    port: PortOption = None,
) -> None:
    """Label a set, starting where you left off."""
    address, opened = _address(link, host, port, arguments), jk.GoldenSet.open(golden)
    rater = workspace.file_name(getpass.getuser() if rater is None else rater, "rater")
    # Whatever the labeller refuses is better refused here, before a browser opens.
    progress = jk.label(opened, rater=rater, criteria=criteria, limit=limit).progress
    if address and not progress.left:
        raise InputError(
            f"There is nothing to label: {rater} has labelled {progress} cases. To change a "
            "label, leave out --link."
        )
    code = f"widget = jk.label(golden, {rater=}, {criteria=}, {limit=})"
    _open(opened, f"Labelling as {rater}", code, address, arguments)


def settle(
    golden: c.SetArgument,
    arguments: JupyterArguments = None,
    by: c.ByOption = None,
    majority: Annotated[
        bool,
        typer.Option("--majority", help="Without a browser: go by most of three or more raters."),
    ] = False,
    link: LinkOption = False,
    host: HostOption = None,
    port: PortOption = None,
) -> None:
    """Decide the cases on which raters differ."""
    address, opened = _address(link, host, port, arguments), jk.GoldenSet.open(golden)
    by = by or getpass.getuser()
    if majority:
        _settle_by_majority(opened, by)
    if address and not jk.settle(opened, by=by).progress.left:
        raise InputError(f"There is nothing to settle: {opened.name} has no open disagreement.")
    if address or not majority:
        _open(opened, f"Settling as {by}", f"widget = jk.settle(golden, {by=})", address, arguments)


def _settle_by_majority(golden: "jk.GoldenSet", by: str) -> None:
    from judgekit.golden.golden_set import stale_notice

    settled = golden.settle_by_majority(by=by)
    blocks = [Text(f"Settled {count(len(settled), 'disagreement')} by majority.", "good")]
    standings = (each for cases in golden.consensus().values() for each in cases.items())
    if left := [case for case, standing in standings if standing.level is None]:
        path, places = golden.short_path, {case.id: n for n, case in enumerate(golden.cases, 1)}
        sheet = step("write_sheet", path, rater="NAME", limit=max(places[case] for case in left))
        blocks.append(
            Text(
                f"{count(len(left), 'disagreement')} had no majority among three or more raters: "
                f"{some(dict.fromkeys(left))}. Run {step('settle', path)}. Without JupyterLab, "
                f"have another rater fill in {sheet}, import it, and go by the majority again."
            )
        )
    if notice := stale_notice(golden):
        blocks.append(Text(notice, "warning"))
    c.show(blocks)


def explore(
    golden: c.SetArgument,
    judge: c.JudgeArgument,
    arguments: JupyterArguments = None,
    by: c.ByOption = None,
) -> None:
    """Read the cases behind the last calibration, in JupyterLab."""
    calibration, by = c.stored_calibration(golden, judge), by or getpass.getuser()
    name = calibration.run.judge.name
    folder = str(workspace.reports(calibration.golden.name, name))
    code = f"widget = jk.explore(jk.Calibration.load(golden, {folder!r}), {by=})"
    _open(calibration.golden, f"Exploring {name}", code, None, arguments)


def lab(arguments: JupyterArguments = None) -> None:
    """Open the workspace's notebooks in JupyterLab."""
    from judgekit.views.lab import open_workspace

    open_workspace(arguments or ())


def _address(
    link: bool, host: str | None, port: int | None, arguments: list[str] | None
) -> tuple[str, int] | None:
    """The host and the port of a link, or None for JupyterLab."""
    if link and arguments:
        raise InputError(f"{arguments[0]} would be for JupyterLab, which --link does not start.")
    if not link and (host, port) != (None, None):
        raise InputError("--host and --port go with --link. For JupyterLab, write -- --port 9000.")
    return (host or LOOPBACK, port or 0) if link else None


def _open(
    golden: "jk.GoldenSet",
    task: str,
    code: str,
    address: tuple[str, int] | None,
    arguments: list[str] | None,
) -> None:
    """Serve the `widget` that `code` makes from `golden`, until interrupted."""
    code = f"import judgekit as jk\ngolden = jk.GoldenSet.open({str(golden.path)!r})\n{code}"
    if address is None:
        from judgekit.views.lab import open_notebook, widget_notebook

        c.show([Text(f"{task}. Press Ctrl+C here when you are done.", "good")], stderr=True)
        name = "".join(each if each.isalnum() else "-" for each in f"{golden.name} {task}")
        open_notebook(widget_notebook(name, code), arguments or ())
        return
    from judgekit.views.link import serve

    def announce(link: str) -> None:
        advice = "Give this address to that person alone. It works until you press Ctrl+C here."
        blocks = [Text(f"{task}. {advice}", "good")]
        if address[0] not in (LOOPBACK, "localhost", "::1"):
            risk = "It is not encrypted: reach it only through a tunnel, or a proxy with TLS."
            blocks.append(Text(risk, "warning"))
        c.show(blocks, stderr=True)
        print(link, flush=True)

    serve(code, *address, announce)
