"""Finding an estimator by name, for saved models and for the command's ``--method``."""

import re
from typing import Any

import fastclust


def model_names() -> list[str]:
    """List the exported estimators, without importing any."""
    homes = fastclust._HOMES.items()
    return [name for name, home in homes if name[0].isupper() and home.startswith("estimators.")]


def estimator_names() -> list[str]:
    """Those of them that find one set of clusters."""
    others = "ClusterOutlierDetector", "GroupedKMeans"
    return [name for name in model_names() if name not in others]


def estimator_name(method: str) -> str:
    """Look up a name in any case, with or without hyphens, or the start of just one name."""
    key = re.sub("[-_ ]", "", method).lower()
    names = estimator_names()
    found = [name for name in names if name.lower() == key]
    found = found or [name for name in names if name.lower().startswith(key)]
    if len(found) != 1:
        raise ValueError(f"The method must be one of {', '.join(found or names)}, got {method!r}.")
    return found[0]


def estimator_class(method: str) -> Any:
    return getattr(fastclust, estimator_name(method))
