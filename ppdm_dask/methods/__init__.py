"""The steps. To add one, write its file and list it here."""

from ppdm_dask.methods.baselines import PCA, Noise, Project, Rotate
from ppdm_dask.methods.fuzzy import Fuzzy
from ppdm_dask.methods.hybrid import SVD, Shear
from ppdm_dask.methods.lu import LU
from ppdm_dask.methods.microaggregate import Microaggregate
from ppdm_dask.methods.step import Step
from ppdm_dask.methods.synthesize import Encode, Synthesize

STEPS: dict[str, type[Step]] = {
    "fuzzy": Fuzzy,
    "shear": Shear,
    "svd": SVD,
    "pca": PCA,
    "lu": LU,
    "rotate": Rotate,
    "project": Project,
    "noise": Noise,
    "microaggregate": Microaggregate,
}

# These stand for a mechanism that makes the rows, so they come first and are no transformers.
FIRST_STEPS: dict[str, type[Step]] = {"synthesize": Synthesize, "encode": Encode}


def name_of(step: object) -> str:
    """The name of the step's own class or, failing that, of its nearest ancestor that has one."""
    steps = STEPS | FIRST_STEPS
    return next(name for own in type(step).__mro__ for name, kind in steps.items() if kind is own)
