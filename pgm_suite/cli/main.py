"""The entry point, which gathers the command groups."""

from pgm_suite.cli import decide, hmm, net, solve, tag
from pgm_suite.terminal import new_app, run

app = new_app("Fast, exact HMMs, CRFs, Bayesian networks and decision networks.")
app.command(context_settings=solve.PASS_ARGUMENTS_ON, add_help_option=False)(solve.solve)
app.add_typer(hmm.app, name="hmm")
app.add_typer(tag.app, name="tag")
app.add_typer(net.app, name="net")
app.add_typer(decide.app, name="decide")


def main() -> None:
    run(app)
