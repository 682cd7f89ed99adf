"""The choice of OpenBLAS's code, which must be made before anything imports NumPy."""

from collections.abc import Mapping, MutableMapping


def choose_best_code(environment: MutableMapping[str, str], features: Mapping[str, bool]) -> None:
    """Name the widest code that a processor with these LLVM ``features`` can run.

    Both other choices would flatter us. Left to itself, the old OpenBLAS inside faiss runs its
    slowest code on processors that it does not know. And some machines preset an older core type
    and a cache size for every process, which holds back NumPy and scikit-learn too.
    """
    environment.pop("OPENBLAS_CORETYPE", None)
    environment.pop("OPENBLAS_L2_SIZE", None)
    if features.get("avx512vl"):
        environment["OPENBLAS_CORETYPE"] = "SkylakeX"
    elif features.get("avx2"):
        environment["OPENBLAS_CORETYPE"] = "Haswell"
