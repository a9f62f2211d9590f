"""The `solve` command: one worked problem, or all of them."""

from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from pgm_suite.errors import InputError
from pgm_suite.problems import PROBLEMS
from pgm_suite.terminal import JsonOption, new_app, to_json

PASS_ARGUMENTS_ON = {"allow_extra_args": True, "ignore_unknown_options": True}

_every_problem = new_app("")


def solve(context: typer.Context) -> None:
    """Solve the worked problems: solve [PROBLEM [ARGS]]."""
    arguments = context.args
    if not arguments or arguments[0].startswith("-"):
        _every_problem(arguments, prog_name="pgm-suite solve [PROBLEM]")
        return
    name = arguments[0].lower().replace("_", "-")
    if name not in PROBLEMS:
        raise InputError(f"there is no problem {name!r}; choose from {', '.join(PROBLEMS)}")
    import_module(PROBLEMS[name]).app(arguments[1:], prog_name=f"pgm-suite solve {name}")


@_every_problem.command(
    help=f"Solve every worked problem, or the one named: {', '.join(PROBLEMS)}. "
    "A problem lists its own arguments with --help.",
    context_settings={"help_option_names": ["-h", "--help"]},
)
def _solve_all(
    data: Annotated[Path | None, typer.Option(help="A folder with the courses' files.")] = None,
    as_json: JsonOption = False,
    report: Annotated[
        Path | None, typer.Option(help="Also write the solutions, with figures, as an HTML page.")
    ] = None,
) -> None:
    sheets = {}
    for name, module in PROBLEMS.items():
        sheets[name] = import_module(module).solve(data)
        if not as_json:
            print(sheets[name].as_text(), end="\n\n\n", flush=True)
    if as_json:
        print(to_json({name: sheet.as_dict() for name, sheet in sheets.items()}))
    if report is not None:
        from pgm_suite.report.page import write_report

        write_report(sheets, report)
        typer.echo(f"Wrote {report}", err=True)
