"""How a release's rows are made, and what it promises. To add a mechanism, list it here."""

from ppdm_dask.mechanisms.mechanism import Batch, Choices, Fitted, Mechanism, Prepared
from ppdm_dask.mechanisms.perturbation.grouped import Grouped
from ppdm_dask.mechanisms.perturbation.rowwise import Rowwise
from ppdm_dask.mechanisms.synthesis.synthetic import Synthetic
from ppdm_dask.methods.chain import Chain

__all__ = ["Batch", "Choices", "Fitted", "Mechanism", "Prepared", "mechanism_for"]

MECHANISMS: list[type[Mechanism]] = [Synthetic, Grouped, Rowwise]


def mechanism_for(chain: Chain) -> Mechanism:
    """The first that can carry the method out. Nothing outside this package asks which it is."""
    return next(kind(chain) for kind in MECHANISMS if kind.suits(chain))
