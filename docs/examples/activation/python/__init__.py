"""GELU and RMSNorm for contiguous float32 tensors on the CPU."""

from . import layers
from ._ops import ops

__all__ = ["gelu_fast", "layers", "rms_norm"]


def gelu_fast(out, x):
    """Write the tanh approximation of GELU of `x` to `out`."""
    ops.gelu_fast(out, x)
    return out


def rms_norm(out, x, weight, epsilon):
    """Write each row of `x`, over its root mean square and times `weight`."""
    ops.rms_norm(out, x, weight, epsilon)
    return out
