"""The tanh approximation of GELU, for any tensors that speak DLPack."""

from ._ops import ops

__all__ = ["gelu_fast"]


def gelu_fast(out, x):
    """Write GELU of `x` to `out`. Both are contiguous float32 tensors."""
    ops.gelu_fast(out, x)
    return out
