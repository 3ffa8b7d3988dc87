"""What `kernels benchmark` times, and the references it compares with."""

import torch
from kernels.benchmark import Benchmark
from torch.nn import functional


class Activation(Benchmark):
    seed = 1

    def setup(self):
        self.x = torch.randn(64, 256, device=self.device)
        self.weight = torch.rand(256, device=self.device)
        self.out = torch.empty_like(self.x)

    def benchmark_gelu_fast(self):
        self.kernel.gelu_fast(self.out, self.x)

    def verify_gelu_fast(self):
        return functional.gelu(self.x, approximate="tanh")

    def benchmark_rms_norm(self):
        self.kernel.rms_norm(self.out, self.x, self.weight, 1e-6)

    def verify_rms_norm(self):
        return functional.rms_norm(self.x, [256], self.weight, 1e-6)
