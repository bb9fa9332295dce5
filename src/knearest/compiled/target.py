"""Which instruction set the kernels are compiled for."""

import os
from typing import NamedTuple

import llvmlite.binding
from numba import config
from numba.core.codegen import get_host_cpu_features
from numpy._core._multiarray_umath import __cpu_features__


class Target(NamedTuple):
    """An instruction set, and the shape of the tile of 8-bit products that fills its registers."""

    name: str
    needs: tuple[str, ...]  # LLVM's names for the processor features
    lanes: int  # 32-bit sums in one register
    tile_vectors: int  # registers of rows in a tile
    tile_queries: int  # queries in a tile
    byte_products: int  # in one cycle, roughly

    @property
    def tile_rows(self) -> int:
        return self.lanes * self.tile_vectors


# Fastest first.
TARGETS = (
    Target("avx512vnni", ("avx512vnni", "avx512bw"), lanes=16, tile_vectors=4, tile_queries=6, byte_products=112),
    Target("avx2", ("avx2", "fma"), lanes=8, tile_vectors=2, tile_queries=6, byte_products=48),
    Target("neon", ("dotprod",), lanes=4, tile_vectors=4, tile_queries=4, byte_products=48),
    Target("generic", (), lanes=4, tile_vectors=2, tile_queries=4, byte_products=6),
)


def processor_features() -> set[str]:
    """The features that Numba compiles for: the processor's own, unless NUMBA_CPU_FEATURES narrows them."""
    llvmlite.binding.initialize_native_target()
    llvmlite.binding.initialize_native_asmparser()  # for the one instruction that `vector.bits_within` spells out
    listed = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    features = {feature[1:] for feature in listed.split(",") if feature.startswith("+")}
    # On Arm, LLVM may not list the dot product, though the name of the processor implies it.
    known = (config.CPU_NAME or llvmlite.binding.get_host_cpu_name()) != "generic" and "-dotprod" not in listed
    return features | {"dotprod"} if known and __cpu_features__.get("ASIMDDP") else features


def choose_target() -> Target:
    """The fastest target that runs here, or the one that KNEAREST_TARGET names."""
    if name := os.environ.get("KNEAREST_TARGET"):
        for target in TARGETS:
            if target.name == name:
                return target
        raise ValueError(f"KNEAREST_TARGET is {name!r}; use one of {', '.join(t.name for t in TARGETS)}, or unset it.")
    return next(target for target in TARGETS if FEATURES.issuperset(target.needs))


FEATURES = processor_features()
TARGET = choose_target()
# A target that this processor lacks still runs, with the same shapes and codes, on plain LLVM vectors.
NATIVE = TARGET.name if FEATURES.issuperset(TARGET.needs) else "generic"
