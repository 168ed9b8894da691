"""SIMD vectors for compiled code: WIDTH numbers of one type, with the usual operators.

Numba widens integer arithmetic to 64 bits and leaves vectorising to chance. These are LLVM's portable vectors instead:
a type stays what it is, a scalar operand takes the vector's type, and the results are the same on every CPU.
All loads and stores obey Numba's bounds checking.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_CPU_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
WIDTH = 32 if "+avx512bw" in _CPU_FEATURES else 16  # a register of 16-bit numbers. No result depends on it.
CAN_LOOK_UP = "+avx512vbmi" in _CPU_FEATURES
TABLE_BYTES = 256
Vector = Any  # for annotations: a value of the Numba type Lanes


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


def _llvm_type(dtype: Any) -> Any:
    if dtype == types.float32:
        return ir.VectorType(ir.FloatType(), WIDTH)
    return ir.VectorType(ir.IntType(1 if dtype == types.boolean else dtype.bitwidth), WIDTH)


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, _llvm_type(lanes.dtype))


def _indices(values: Any) -> Any:
    return ir.Constant(ir.VectorType(ir.IntType(32), len(values)), list(values))


def _spread(context: Any, builder: Any, value: Any, kind: Any, dtype: Any) -> Any:
    """A vector as it is, or a scalar in every lane."""
    if isinstance(kind, Lanes):
        return value
    empty = ir.Constant(_llvm_type(dtype), None)
    first = builder.insert_element(empty, context.cast(builder, value, kind, dtype), ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, _indices([0] * WIDTH))


def _shared_type(*operands: Any) -> Any:
    vectors = {operand for operand in operands if isinstance(operand, Lanes)}
    return vectors.pop() if len(vectors) == 1 else None


def _binary(function: Any, emit: Callable[..., Any], compares: bool = False) -> None:
    """Teach Numba `function(a, b)` for vectors. `emit(builder, dtype, a, b)` writes the instruction."""

    def result_type(a: Any, b: Any) -> Any:
        shared = _shared_type(a, b)
        return Lanes(types.boolean) if shared and compares else shared

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        dtype = _shared_type(*signature.args).dtype
        pairs = zip(arguments, signature.args, strict=True)
        return emit(builder, dtype, *(_spread(context, builder, value, kind, dtype) for value, kind in pairs))

    type_callable(function)(lambda _context: result_type)
    for operands in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        lower_builtin(function, *operands)(generate)


def _instruction(for_floats: str, for_signed: str, for_unsigned: str, *leading: str) -> Callable[..., Any]:
    def emit(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
        for_integers = for_signed if getattr(dtype, "signed", False) else for_unsigned
        name = for_floats if dtype == types.float32 else for_integers
        return getattr(builder, name)(*leading, a, b)

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    return _instruction("fcmp_ordered", "icmp_signed", "icmp_unsigned", symbol)


def _choice(symbol: str) -> Callable[..., Any]:
    return lambda builder, dtype, a, b: builder.select(_comparison(symbol)(builder, dtype, a, b), a, b)


def minimum(a: Vector, b: Vector) -> Vector:
    """Lane by lane; `b` where `a` is NaN."""


def maximum(a: Vector, b: Vector) -> Vector:
    """Lane by lane; `b` where `a` is NaN."""


_binary(operator.add, _instruction("fadd", "add", "add"))
_binary(operator.sub, _instruction("fsub", "sub", "sub"))
_binary(operator.mul, _instruction("fmul", "mul", "mul"))
_binary(operator.truediv, _instruction("fdiv", "", ""))
_binary(operator.and_, _instruction("", "and_", "and_"))
_binary(operator.lshift, _instruction("", "shl", "shl"))
_binary(operator.rshift, _instruction("", "ashr", "lshr"))
_binary(operator.eq, _comparison("=="), compares=True)
_binary(operator.lt, _comparison("<"), compares=True)
_binary(minimum, _choice("<"))
_binary(maximum, _choice(">"))


@intrinsic
def where(_context: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    result = _shared_type(if_true, if_false)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        choices = (_spread(context, builder, arguments[k], signature.args[k], result.dtype) for k in (1, 2))
        return builder.select(arguments[0], *choices)

    return result(condition, if_true, if_false), generate


@intrinsic
def convert(_context: Any, vector: Any, to: Any) -> Any:
    """As NumPy's `astype`. Floats convert to and from signed integers."""
    old = vector.dtype
    new = to.instance_type

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        if types.float32 in (old, new):
            name = "fptosi" if old == types.float32 else "sitofp"
        elif new.bitwidth < old.bitwidth:
            name = "trunc"
        else:
            name = "sext" if old.signed else "zext"
        return getattr(builder, name)(arguments[0], _llvm_type(new))

    return Lanes(new)(vector, to), generate


@intrinsic
def lane_numbers(_context: Any) -> Any:
    """0, 1, 2 and so on, as int32."""
    return Lanes(types.int32)(), lambda *_: _indices(range(WIDTH))


def _pointer(context: Any, builder: Any, kind: Any, array: Any, start: Any, count: int, pointee: Any) -> Any:
    view = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        for index in (start, builder.add(start, start.type(count - 1))):
            cgutils.do_boundscheck(context, builder, index, view.nitems)
    return builder.bitcast(builder.gep(view.data, [start]), pointee.as_pointer())


@intrinsic
def load(_context: Any, row: Any, start: Any) -> Any:
    """`row[start:start + WIDTH]`, of a contiguous array."""
    vector = _llvm_type(row.dtype)

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        pointer = _pointer(context, builder, row, arguments[0], arguments[1], WIDTH, vector)
        return builder.load(pointer, align=1, typ=vector)

    return Lanes(row.dtype)(row, types.intp), generate


@intrinsic
def store(_context: Any, row: Any, start: Any, vector: Any) -> Any:
    """`row[start:start + WIDTH] = vector`."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        value = _spread(context, builder, arguments[2], vector, row.dtype)
        builder.store(value, _pointer(context, builder, row, arguments[0], arguments[1], WIDTH, value.type), align=1)

    if not isinstance(vector, Lanes) or vector.dtype == row.dtype:
        return types.void(row, types.intp, vector), generate


def _zip(builder: Any, a: Any, b: Any, run: int, half: int) -> Any:
    """Alternate runs of `a` and `b`, from one half of each 8 words: a single instruction on x86 and on Arm."""
    count = a.type.count
    starts = (base + 4 * half + step for base in range(0, count, 8) for step in range(0, 4, run))
    picks = [start + side + k for start in starts for side in (0, count) for k in range(run)]
    return builder.shuffle_vector(a, b, _indices(picks))


def _joined(builder: Any, vectors: list[Any]) -> Any:
    """End to end."""
    if len(vectors) == 1:
        return vectors[0]
    first = _joined(builder, vectors[: len(vectors) // 2])
    second = _joined(builder, vectors[len(vectors) // 2 :])
    return builder.shuffle_vector(first, second, _indices(range(2 * first.type.count)))


@intrinsic
def gather_words(_context: Any, data: Any, starts: Any, first: Any) -> Any:
    """Read 8 bytes of `data` at each of `starts[first:first + WIDTH]`: four uint16 vectors, little-endian."""
    index = ir.IntType(32)
    eight_bytes = ir.IntType(64)
    result = types.UniTuple(Lanes(types.uint16), 4)

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        def read(lane: int) -> Any:
            place = builder.add(arguments[2], eight_bytes(lane))
            to_start = _pointer(context, builder, starts, arguments[1], place, 1, index)
            start = builder.zext(builder.load(to_start, typ=index), eight_bytes)
            to_bytes = _pointer(context, builder, data, arguments[0], start, 8, eight_bytes)
            found = builder.load(to_bytes, align=1, typ=eight_bytes)
            register = builder.insert_element(ir.Constant(ir.VectorType(eight_bytes, 2), None), found, index(0))
            return builder.bitcast(register, ir.VectorType(ir.IntType(16), 8))

        # A transpose, spelled out because LLVM's own takes twice the instructions.
        twos = [_zip(builder, read(lane), read(lane + 1), 1, 0) for lane in range(0, WIDTH, 2)]
        twos = [_joined(builder, twos[k::4]) for k in range(4)]
        fours = [[_zip(builder, twos[k], twos[k + 1], 2, half) for k in (0, 2)] for half in range(2)]
        words = [_zip(builder, left, right, 4, half) for left, right in fours for half in range(2)]
        return context.make_tuple(builder, result, words)

    return result(data, starts, types.intp), generate


@intrinsic
def look_up(_context: Any, data: Any, start: Any, places: Any) -> Any:
    """Each byte of `places` picks one of `data[start:start + TABLE_BYTES]`. Only if the CPU CAN_LOOK_UP."""
    register = ir.VectorType(ir.IntType(8), 2 * WIDTH)

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        first = _pointer(context, builder, data, arguments[0], arguments[1], TABLE_BYTES, register)
        table = [builder.load(builder.gep(first, [ir.IntType(32)(k)]), align=1, typ=register) for k in range(4)]
        picks = builder.bitcast(arguments[2], register)
        kind = ir.FunctionType(register, [register] * 3)
        from_two = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx512.vpermi2var.qi.512")
        lower_half, upper_half = (builder.call(from_two, [table[k], picks, table[k + 1]]) for k in (0, 2))
        is_upper = builder.icmp_signed("<", picks, ir.Constant(register, None))
        return builder.bitcast(builder.select(is_upper, upper_half, lower_half), arguments[2].type)

    return places(data, types.intp, places), generate
