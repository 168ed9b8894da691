"""How the planners and the renderer are compiled, and the memory access that Numba has no words for."""

import contextlib
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
from llvmlite import ir
from numba import types
from numba.core.registry import cpu_target
from numba.extending import intrinsic

CACHE_LINE = 64


def entry_point[Function: Callable[..., Any]](function: Function, releases_gil: bool = True) -> Function:
    """Compile a function that Python calls. Its machine code is kept on disk if possible."""
    # Numba's cache goes by the function's name and its own file, and would miss a change in a helper.
    function.__qualname__ += f"_{_version_of_the_kernel()}"
    compiled_function = numba.njit(nogil=releases_gil, error_model="numpy")(function)
    with contextlib.suppress(RuntimeError):  # no folder is writable
        compiled_function.enable_caching()
    return cast(Function, compiled_function)


def brief_entry_point[Function: Callable[..., Any]](function: Function) -> Function:
    """For microseconds of work, which keeps the GIL: getting it back from a busy training loop takes 5 ms."""
    return entry_point(function, releases_gil=False)


@cache
def _version_of_the_kernel() -> str:
    package = Path(__file__).parents[2]
    paths = [*sorted((package / "augment").rglob("*.py")), package / "geometry/letterbox.py"]
    sources = b"".join(path.read_bytes() for path in paths)
    # Numba lists each CPU's code in one index, but numbers the files. Two machines that compile at once in a shared
    # folder can take the same number, and one would then load the other's instructions.
    processor = repr(cpu_target.target_context.codegen().magic_tuple()).encode()
    return f"{zlib.crc32(sources + processor):08x}{'_checked' if numba.config.BOUNDSCHECK else ''}"


def allocating[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile a helper of an entry point that makes arrays."""
    no_python_callers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(error_model="numpy", **no_python_callers, **options)(function))


def compiled[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile a helper of an entry point. It may not allocate, which spares its array views reference counting."""
    return allocating(function, _nrt=False, **options)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a helper of the inner loops, where a call would cost more than the work."""
    return compiled(function, forceinline=True)


@intrinsic
def bytes_at(_context: Any, address: Any, count: Any) -> Any:
    """View memory that the caller keeps alive as a uint8 array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(signature.return_type)(context, builder)
        data = builder.inttoptr(arguments[0], array.data.type)
        one = context.get_constant(types.intp, 1)
        context.populate_array(array, data=data, shape=[arguments[1]], strides=[one], itemsize=one, meminfo=None)
        return array._getvalue()

    return types.uint8[::1](address, types.intp), generate


@intrinsic
def prefetch(_context: Any, data: Any, index: Any) -> Any:
    """Ask the CPU to start fetching `data[index]`. It is only a hint, so any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        pointer = builder.gep(array.data, [arguments[1]])
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, flag, flag, flag])
        hint = numba.core.cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading = flag(0)
        keep_in_l2 = flag(2)
        is_data = flag(1)
        builder.call(hint, [pointer, for_reading, keep_in_l2, is_data])

    return types.void(data, index), generate


@intrinsic
def count_ones(_context: Any, word: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), generate
