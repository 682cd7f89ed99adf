"""Instruction-set levels: what stored machine code asks of the processor that runs it.

Code compiled for a level runs on every processor that has the level's features, and as fast as
code compiled for that very processor. A process keeps to one level, the best that it can run,
because the width of a vector is built into every routine.
"""

from typing import NamedTuple

from fastclust_kernels.runtime.numba_internals import CROSS, machine, processor

MACHINE = machine()


class Level(NamedTuple):
    name: str
    machine: str
    cpu: str
    """LLVM's name for the least processor of this level."""
    features: tuple[str, ...]

    @property
    def environment(self) -> dict[str, str]:
        """The variables that make Numba compile for this level, on any processor."""
        features = ",".join(f"+{feature}" for feature in self.features)
        cross = {} if self.machine == MACHINE else {CROSS: self.machine}
        return {"NUMBA_CPU_NAME": self.cpu, "NUMBA_CPU_FEATURES": features, **cross}


X86, ARM = "x86_64", "aarch64"
_V2 = ("cx16", "popcnt", "sahf", "sse", "sse2", "sse3", "sse4.1", "sse4.2", "ssse3")
_V3 = (*_V2, "avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave")
_V4 = (*_V3, "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl")
_ALL = (
    Level("x86-64-v4-vnni", X86, "x86-64-v4", (*_V4, "avx512vnni")),
    Level("x86-64-v4", X86, "x86-64-v4", _V4),
    Level("x86-64-v3", X86, "x86-64-v3", _V3),
    Level("armv8-a", ARM, "generic", ()),  # its vectors are part of the architecture
)


def levels_of(family: str) -> tuple[Level, ...]:
    """The levels of a family of processors, best first."""
    return tuple(level for level in _ALL if level.machine == family)


LEVELS = levels_of(MACHINE)


def best_level(features: str) -> Level | None:
    """The best level within LLVM's list of features, or None if the processor is older."""
    present = {feature[1:] for feature in features.split(",") if feature.startswith("+")}
    return next((level for level in LEVELS if present.issuperset(level.features)), None)


_CPU, _FEATURES = processor()
LEVEL = best_level(_FEATURES)
FEATURES = frozenset(
    LEVEL.features if LEVEL else (name[1:] for name in _FEATURES.split(",") if name[:1] == "+")
)
"""The features on which kernels may base their choice of algorithm."""

if LEVEL and tuple(LEVEL.environment.values()) == (_CPU, _FEATURES):
    TARGET = LEVEL.name
else:
    TARGET = f"{MACHINE} {_CPU} {_FEATURES}"
RUNNABLE = (LEVEL.name, TARGET) if LEVEL else (TARGET,)
"""The targets whose code this process may load. It compiles for ``TARGET``."""
