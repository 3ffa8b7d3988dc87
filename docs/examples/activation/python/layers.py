"""Stateless layers, whose `forward` kernelize() lends to a model's own."""

import torch
from torch import nn

from ._ops import ops


class FastGELU(nn.Module):
    has_backward = False

    def forward(self, x):
        x = x.contiguous()
        out = torch.empty_like(x)
        ops.gelu_fast(out, x)
        return out


class RMSNorm(nn.Module):
    has_backward = False

    weight: torch.Tensor
    variance_epsilon: float

    def forward(self, hidden_states):
        x = hidden_states.contiguous()
        out = torch.empty_like(x)
        ops.rms_norm(out, x, self.weight, self.variance_epsilon)
        return out
