"""The usual first script with the `kernels` client. It knows of no mount."""

import timeit
import types

import torch
from kernels import get_kernel, has_kernel
from torch import nn

REPO = "kernelsfs-examples/activation"


class RMSNorm(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.weight = nn.Parameter(torch.rand(width))
        self.variance_epsilon = 1e-6

    def forward(self, x):
        variance = x.pow(2).mean(-1, keepdim=True)
        return self.weight * x * torch.rsqrt(variance + self.variance_epsilon)


def report(name, function):
    print(f"{name}: {timeit.timeit(function, number=10) * 100:.3f} ms")


if not has_kernel(REPO, version=1):
    raise SystemExit(f"{REPO} has no build for this torch")
activation = get_kernel(REPO, version=1)
print("loaded", activation.__file__)
torch.set_grad_enabled(False)

x = torch.randn(64, 256)
out = torch.empty_like(x)
gelu = nn.GELU(approximate="tanh")
report("gelu_fast", lambda: activation.gelu_fast(out, x))
report("torch's gelu", lambda: gelu(x))
torch.testing.assert_close(out, gelu(x))

norm = RMSNorm(256)
model = nn.Sequential(nn.Linear(256, 256), norm)
expected = model(x)
norm.forward = types.MethodType(activation.layers.RMSNorm.forward, norm)
torch.testing.assert_close(model(x), expected)
print("all values match the reference")
