"""Each instruction set compiles to its instructions, and passes the contract suite with its shapes and codes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from knearest.compiled.target import TARGET, TARGETS

ROOT = Path(__file__).parents[2]
OTHERS = [target.name for target in TARGETS if target != TARGET]

# Emits each recipe's tile for another processor, as if it were this one, and prints the assembly.
ASSEMBLE = """
import sys
import llvmlite.binding as llvm
from llvmlite import ir
from knearest.compiled import target

name, triple, features = sys.argv[1:]
target.NATIVE = name
from knearest.compiled import tiles

module, word = ir.Module(), ir.IntType(64)
bytes_, ints = ir.IntType(8).as_pointer(), ir.IntType(32).as_pointer()
for label, recipe in vars(tiles).items():
    if recipe is tiles.GATE_PRODUCT:
        operation, arguments = tiles.gate_operation(), [bytes_, ints, word, ints]
    elif isinstance(recipe, tiles.Recipe):
        operation, arguments = tiles.tile_operation(recipe), [bytes_, word, bytes_, word, ints, bytes_]
    else:
        continue
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), arguments), label)
    builder = ir.IRBuilder(function.append_basic_block())
    results = operation.resolve()[1](None, builder, *function.args)
    builder.store(results, builder.bitcast(function.args[0], results.type.as_pointer()))
    builder.ret_void()
llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
machine = llvm.Target.from_triple(triple).create_target_machine(features=features)
print(machine.emit_assembly(llvm.parse_assembly(str(module))))
"""


def run_as(name, *arguments):
    environment = os.environ | {"KNEAREST_TARGET": name, "PYTHONPATH": str(ROOT / "src")}
    result = subprocess.run([sys.executable, *arguments], env=environment, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


@pytest.mark.parametrize(
    ("name", "triple", "features", "instructions"),
    [
        ("avx512vnni", "x86_64-linux-gnu", "+avx512vnni,+avx512bw", ["vpdpbusd", "vpsadbw", "zmm"]),
        ("avx2", "x86_64-linux-gnu", "+avx2,+fma", ["vpmaddubsw", "vpsadbw", "ymm"]),
        ("neon", "aarch64-linux-gnu", "+dotprod", ["sdot", "udot", "uabd"]),
    ],
)
def test_tiles_compile_to_their_instructions(name, triple, features, instructions):
    assembly = run_as(name, "-c", ASSEMBLE, name, triple, features)
    assert [instruction for instruction in instructions if instruction not in assembly] == []


@pytest.mark.slow
@pytest.mark.parametrize("name", OTHERS)
def test_the_contract_holds_on_other_targets(name):
    """Where this processor lacks a target's instructions, plain vectors stand in for them."""
    files = ["tests/search/test_contract.py", "tests/search/test_planner.py"]
    assert " passed" in run_as(name, "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", *files)


def test_an_unknown_target_is_refused():
    with pytest.raises(AssertionError, match="KNEAREST_TARGET is 'sse'; use one of"):
        run_as("sse", "-c", "import knearest; knearest.Index")
