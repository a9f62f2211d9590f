"""The `solve` command: one worked problem, or all of them."""

from importlib import import_module
from typing import Annotated

import typer

from pgm_suite.core.terminal import EncodingOption, JsonOption, new_app
from pgm_suite.errors import InputError
from pgm_suite.files.formats import HTML
from pgm_suite.files.outputs import check_output
from pgm_suite.problems import PROBLEMS

PASS_ARGUMENTS_ON = {"allow_extra_args": True, "ignore_unknown_options": True}


def solve(context: typer.Context) -> None:
    """Solve the worked problems: solve [PROBLEM [ARGS]]."""
    arguments = context.args
    if not arguments or arguments[0].startswith("-"):
        _every_problem()(arguments, prog_name="pgm-suite solve")
    else:
        name = _known(arguments[0])
        import_module(PROBLEMS[name]).app(arguments[1:], prog_name=f"pgm-suite solve {name}")


def _every_problem() -> typer.Typer:
    """Built on demand, so that other commands do not import the problems' helpers."""
    from pgm_suite.problems.support import command
    from pgm_suite.problems.support.workers import solving

    app = new_app("")

    @app.command(
        help=f"Solve every worked problem, or the one named: {', '.join(PROBLEMS)}. "
        "A problem lists its own arguments with --help.",
        context_settings=app.info.context_settings,
    )
    def main(
        problem: Annotated[str | None, typer.Argument(help="Solve only this one.")] = None,
        data: command.DataOption = None,
        encoding: EncodingOption = None,
        as_json: JsonOption = False,
        report: command.ReportOption = None,
    ) -> None:
        check_output(report, writes=HTML)
        names = list(PROBLEMS) if problem is None else [_known(problem)]
        with solving(names, data, encoding, with_pictures=report is not None) as solved:
            command.present(solved, as_json, report, by_name=problem is None)

    return app


def _known(problem: str) -> str:
    name = problem.lower().replace("_", "-")
    if name not in PROBLEMS:
        raise InputError(f"there is no problem {problem!r}; choose from {', '.join(PROBLEMS)}")
    return name
