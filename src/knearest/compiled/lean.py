"""Numba's compiler, less the work that kernels do not need. That shortens the wait at a first run."""

import gc
from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite.binding import Target
from numba import config, types
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.llvm_bindings import create_pass_builder
from numba.extending import models, register_model

# These serve features that no kernel uses (`with`, inner functions, array expressions, ...), but take time.
IDLE_PASSES = {
    "with_lifting",
    "inline_closure_likes",
    "make_function_op_code_to_jit_function",
    "inline_inlinables",
    "find_literally",
    "literal_unroll",
    "LiteralPropagation",
    "inline_overloads",
    "nopython_rewrites",
}


@cache
def _machine_for(codegen: Any) -> Any:
    """The processor as the optimizer is to see it. With AVX-512 it would gather and scatter, which is far slower."""
    triple, name, features = codegen.magic_tuple()
    if triple.startswith("x86_64"):
        features = ",".join(filter(None, [features, "+prefer-no-gather", "+prefer-no-scatter"]))
    return Target.from_triple(triple).create_target_machine(name, features, config.OPT)


class _KernelLibrary(JITCodeLibrary):
    """Optimized once. Numba would do so three times, in part to prune reference counts, of which kernels have none."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        builder = create_pass_builder(_machine_for(self._codegen), opt=config.OPT, loop_vectorize=True)
        builder.getModulePassManager().run(self._final_module, builder)


class LeanCompiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        if self.state.library is None:
            self.state.library = _KernelLibrary(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
            self.state.library.enable_object_caching()
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [entry for entry in pipeline.passes if entry[0].name() not in IDLE_PASSES]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        """Compiling makes a great many objects that stay, so looking for garbage among them is time lost."""
        collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()


class LinkOnlyLibrary(_KernelLibrary):
    """Code that is optimized and assembled only as part of the kernels that call it.

    Numba would do both for every callee, and again at each level above it, which doubles the first run's wait.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class Whole(types.NamedTuple):
    """A named tuple as a step receives it. Numba would spell out every word of every array in it, at each call."""

    def __init__(self, plain: Any) -> None:
        super().__init__(plain.types, plain.instance_class)
        self.name = f"Whole{plain.name}"


@register_model(Whole)
class _WholeModel(models.TupleModel):
    def get_argument_type(self) -> Any:
        return self.get_value_type()

    def as_argument(self, builder: Any, value: Any) -> Any:
        return value

    from_argument = as_argument


def as_received(kind: Any) -> Any:
    if isinstance(kind, types.NamedTuple) and any(isinstance(member, types.Array) for member in kind):
        return Whole(kind)
    return types.unliteral(kind)  # so as not to compile once for each constant
