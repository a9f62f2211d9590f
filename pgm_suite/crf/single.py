"""Loading vectors from arrays of float32."""

from typing import Any

from llvmlite import ir

from pgm_suite import simd


@simd._new_vector
def load_single(builder: Any, data: Any, at: Any, lanes: Any) -> Any:
    """load_single(array, at, lanes): from an array of float32."""
    width = lanes.type.count
    kind = ir.VectorType(ir.FloatType(), width).as_pointer()
    address = builder.bitcast(builder.gep(data, [at]), kind)
    return builder.fpext(builder.load(address, align=4), ir.VectorType(ir.DoubleType(), width))


@simd._statement
def store_single(builder: Any, data: Any, at: Any, vector: Any) -> None:
    """store_single(array, at, vector): into an array of float32."""
    kind = ir.VectorType(ir.FloatType(), vector.type.count)
    address = builder.bitcast(builder.gep(data, [at]), kind.as_pointer())
    builder.store(builder.fptrunc(vector, kind), address, align=4)
