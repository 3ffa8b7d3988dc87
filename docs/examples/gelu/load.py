"""Load the CPU build by path with ctypes alone, call it and check the numbers:

python3 load.py PATH/libtvm_ffi.so /kernels/kernelsfs-examples/gelu@v1/kernel.so
"""

import ctypes as c
import math
import sys

COUNT = 1001
DEVICE_CPU, CODE_FLOAT, TYPE_TENSOR_POINTER = 1, 2, 7


class DLTensor(c.Structure):
    _fields_ = (
        ("data", c.POINTER(c.c_float)),
        ("device_type", c.c_int32),
        ("device_id", c.c_int32),
        ("ndim", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    )


class TVMFFIAny(c.Structure):
    _fields_ = (
        ("type_index", c.c_int32),
        ("zero", c.c_uint32),
        ("tensor", c.POINTER(DLTensor)),
    )


def pass_floats(values):
    shape = (c.c_int64 * 1)(len(values))
    tensor = DLTensor(values, DEVICE_CPU, 0, 1, CODE_FLOAT, 32, 1, shape)
    return TVMFFIAny(TYPE_TENSOR_POINTER, 0, c.pointer(tensor))


def gelu(x):
    return x / 2 * (1 + math.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


if len(sys.argv) != 3:
    sys.exit("usage: load.py PATH/libtvm_ffi.so PATH/kernel.so")

# The runtime comes first: the mount chooses a build by what is loaded.
c.CDLL(sys.argv[1], c.RTLD_GLOBAL)
gelu_fast = c.CDLL(sys.argv[2])["__tvm_ffi_gelu_fast"]

x = (c.c_float * COUNT)(*(i / 100 - 5 for i in range(COUNT)))
out = (c.c_float * COUNT)(*[math.nan] * COUNT)
arguments = (TVMFFIAny * 2)(pass_floats(out), pass_floats(x))
if gelu_fast(None, arguments, 2, c.byref(TVMFFIAny())) != 0:
    sys.exit("gelu_fast failed")

for value, result in zip(x, out, strict=True):
    if not abs(result - gelu(value)) <= 1e-5:
        sys.exit(f"gelu_fast({value}) is {result}, not {gelu(value)}")
print(f"all {COUNT} values match the reference")
