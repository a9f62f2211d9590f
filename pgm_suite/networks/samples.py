"""Gibbs sampling as users ask for it, of a network or of a CRF, and a network's result."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from pgm_suite.core.memory import require_memory
from pgm_suite.errors import ConvergenceWarning, TooLargeError
from pgm_suite.graph.factor import Factor
from pgm_suite.graph.gibbs.diagnostics import HIGHEST_R_HAT, Chains
from pgm_suite.inputs.arguments import generator, whole
from pgm_suite.inputs.forms import Name, Seed
from pgm_suite.networks.names import Names

if TYPE_CHECKING:
    import pandas as pd

MOST_CHAINS = 10_000
MOST_SWEEPS = 10**9
_NAMES_SHOWN = 5


def run_gibbs(
    cardinalities: Sequence[int],
    log_factors: Iterable[Factor],
    names: Sequence[object],
    n_samples: int,
    *,
    chains: int,
    burn_in: int | None,
    blocks: Iterable[Iterable[int]] | None,
    random_state: Seed,
    evidence: Mapping[int, int] | None = None,
    descendants: Sequence[Factor] = (),
    regions: Sequence[Sequence[int]] = (),
) -> Chains:
    """Check the user's arguments, `sample`, and warn by `names` unless the chains converged.

    Variables past the last name are left out of the result.
    """
    from pgm_suite.graph.gibbs.sampler import sample, usual_burn_in

    n_samples, chains = whole("n_samples", n_samples), whole("chains", chains, most=MOST_CHAINS)
    length = -(-n_samples // chains)
    burn_in = usual_burn_in(length) if burn_in is None else whole("burn_in", burn_in, 0)
    if chains * (burn_in + length) > MOST_SWEEPS:
        raise TooLargeError(
            f"{n_samples:,} samples, after a burn-in of {burn_in:,} in each of {chains:,} chains, "
            f"are past the limit of {MOST_SWEEPS:,} sweeps; lower n_samples or burn_in"
        )
    # The diagnostics keep an index of the draws for each size of variable, and counts by batch.
    per_draw = 4 * len(cardinalities) + 8 * (len(set(cardinalities)) + 2)
    per_chain = per_draw * length + 400 * sum(cardinalities)
    require_memory(chains * per_chain, f"{n_samples:,} samples in {chains:,} chains")

    rng = generator(random_state)
    result = sample(
        cardinalities,
        log_factors,
        evidence or {},
        descendants,
        blocks,
        chains,
        burn_in,
        length,
        rng,
        regions,
    ).of_first(len(names))
    if not result.converged:
        r_hat = result.r_hat
        worst = [code for code in np.argsort(-r_hat)[:_NAMES_SHOWN] if r_hat[code] > HIGHEST_R_HAT]
        listed = ", ".join(f"{names[code]} (R-hat {r_hat[code]:.2f})" for code in worst)
        cause = f"disagree about {listed}" if worst else "are too short to compare"
        warnings.warn(
            f"the Gibbs chains {cause}, so the estimates are not reliable; draw more samples, or "
            "put strongly coupled variables in one block",
            ConvergenceWarning,
            stacklevel=4,  # Above this are a sampler and its model's method.
        )
    return result


class GibbsResult(Mapping[Name, dict[Name, float]]):
    """Estimated marginals, as a mapping like that of `Network.marginals`, with diagnostics.

    Attributes:
        marginals, standard_errors: variable -> state -> number.
        r_hat: variable -> split R-hat, which is near 1 where the chains agree.
        effective_sample_size: variable -> how many independent draws the samples are worth.
        converged: whether every R-hat is at most 1.05. A variable's is infinite if one more chain,
            started in the states that the others seldom or never visited, stayed there.
    """

    def __init__(self, names: Names, chains: Chains) -> None:
        self._names, self._chains = names, chains
        variables, codes = names.variables.names, range(len(names.variables))
        self.marginals = names.distributions(codes, np.concatenate(chains.marginals))
        self.standard_errors = names.distributions(codes, np.concatenate(chains.standard_errors))
        self.r_hat = dict(zip(variables, chains.r_hat.tolist(), strict=True))
        self.effective_sample_size = dict(
            zip(variables, chains.effective_size.tolist(), strict=True)
        )
        self.converged = chains.converged

    def __getitem__(self, variable: Name) -> dict[Name, float]:
        return self.marginals[variable]

    def __iter__(self) -> Iterator[Name]:
        return iter(self.marginals)

    def __len__(self) -> int:
        return len(self.marginals)

    def __repr__(self) -> str:
        return f"<GibbsResult: {self._chains.describe()}>"

    def _repr_html_(self) -> str:
        return str(self.summary()._repr_html_())

    @cached_property
    def samples(self) -> "pd.DataFrame":
        """The joint samples: a row for each (chain, draw), and a column for each variable."""
        import pandas as pd

        from pgm_suite.networks.frames import Frames

        draws = self._chains.draws
        chains, length, count = draws.shape
        index = pd.MultiIndex.from_product([range(chains), range(length)], names=["chain", "draw"])
        return Frames(self._names).decode(draws.transpose(2, 0, 1).reshape(count, -1), index)

    def summary(self) -> "pd.DataFrame":
        """A row for each (variable, state), with its estimate and the diagnostics."""
        import pandas as pd

        from pgm_suite.networks.frames import Frames

        chains, sizes = self._chains, self._names.cardinalities
        columns = {
            "probability": np.concatenate(chains.marginals),
            "standard_error": np.concatenate(chains.standard_errors),
            "r_hat": chains.r_hat.repeat(sizes),
            "effective_sample_size": chains.effective_size.repeat(sizes),
        }
        return pd.DataFrame(columns, Frames(self._names).state_index(range(len(self))))
