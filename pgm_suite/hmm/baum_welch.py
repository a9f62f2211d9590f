"""The loop of expectation and maximisation, wherever the expectations are computed."""

from collections.abc import Callable
from dataclasses import dataclass, field

from pgm_suite.emissions.tables import Rules
from pgm_suite.hmm.learning import Statistics, update
from pgm_suite.hmm.parameters import Parameters
from pgm_suite.progress import Advance


@dataclass(eq=False)
class Run:
    """One climb from one start, which can be paused and taken up again."""

    parameters: Parameters
    expect: Callable[[Parameters], Statistics]
    rules: Rules
    tol: float
    """It has converged once an update gains less log-likelihood than this."""
    advance: Advance
    history: list[float] = field(default_factory=list)
    """The log-likelihood before each update. Once converged, the last is that of `parameters`."""
    converged: bool = False
    statistics: Statistics = field(init=False)
    """The latest that were gathered."""

    def climb_to(self, iterations: int) -> None:
        """Go on until there have been this many iterations in all, or until convergence."""
        while len(self.history) < iterations and not self.converged:
            self.statistics = self.expect(self.parameters)
            self.history.append(self.statistics.log_likelihood)
            self.converged = abs(self.gain) < self.tol
            if not self.converged:
                self.parameters = update(self.parameters, self.statistics, self.rules)
            self.advance(f"log-likelihood {self.history[-1]:,.3f}")

    @property
    def gain(self) -> float:
        """What the latest measured update gained."""
        return self.history[-1] - self.history[-2] if len(self.history) > 1 else float("inf")
