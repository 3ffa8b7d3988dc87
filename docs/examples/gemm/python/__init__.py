"""An fp16 GEMM with a fused epilogue, for any tensors that speak DLPack."""

from ._ops import ops

__all__ = ["gemm_fused"]


def gemm_fused(d, a, b, c, aux, bias, *, alpha=1.0, beta=1.0):
    """Compute `f = alpha * a @ b + beta * c + aux; d = relu(f + 1) + bias + f`.

    All are contiguous float16 tensors on one GPU. `a` is m by k, `b` is k by n,
    `bias` has n elements, and the others are m by n. n and k are multiples of 8.
    """
    ops.gemm_fused(d, a, b, c, aux, bias, alpha, beta)
    return d
