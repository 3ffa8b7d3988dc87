/*
 * Two torch ops for the CPU. The build defines KERNEL_ID, which names both the
 * ops' namespace and the Python module, so that builds can share a process.
 */
#include <Python.h>

#include <cmath>
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/tensor.h>

using torch::stable::Tensor;

static float *floats(const Tensor &tensor)
{
	STD_TORCH_CHECK(tensor.is_cpu() && tensor.is_contiguous() &&
				tensor.scalar_type() ==
					torch::headeronly::ScalarType::Float,
			"expected contiguous float32 tensors on the CPU");
	return static_cast<float *>(tensor.data_ptr());
}

/* The tanh approximation of GELU. The first constant is sqrt(2 / pi). */
static void gelu_fast(Tensor out, Tensor x)
{
	const float *from = floats(x);
	float *to = floats(out);
	int64_t count = x.numel();

	STD_TORCH_CHECK(out.numel() == count, "out and x differ in size");
	for (int64_t i = 0; i < count; i++) {
		float v = from[i];
		float inner = 0.7978845608f * v * (1.0f + 0.044715f * v * v);

		to[i] = 0.5f * v * (1.0f + std::tanh(inner));
	}
}

static void rms_norm(Tensor out, Tensor x, Tensor weight, double epsilon)
{
	const float *from = floats(x), *scales = floats(weight);
	float *to = floats(out);
	int64_t count = x.numel(), width = weight.numel();

	STD_TORCH_CHECK(out.numel() == count, "out and x differ in size");
	STD_TORCH_CHECK(x.dim() > 0 && x.size(x.dim() - 1) == width,
			"weight must be as long as a row of x");
	for (int64_t row = 0; row < count; row += width) {
		double squares = 0;

		for (int64_t i = 0; i < width; i++)
			squares += double(from[row + i]) * from[row + i];

		float factor = 1 / std::sqrt(squares / width + epsilon);

		for (int64_t i = 0; i < width; i++)
			to[row + i] = from[row + i] * factor * scales[i];
	}
}

/* Each adds a step, so that KERNEL_ID is expanded before it is pasted. */
#define DEFINE_OPS(id, ops) STABLE_TORCH_LIBRARY(id, ops)
#define IMPLEMENT_OPS(id, ops) STABLE_TORCH_LIBRARY_IMPL(id, CPU, ops)
#define DEFINE_MODULE(id) DEFINE_NAMED_MODULE(id)
#define DEFINE_NAMED_MODULE(id)                        \
	PyMODINIT_FUNC PyInit_##id(void)               \
	{                                              \
		static PyModuleDef module = {};        \
                                                       \
		module.m_base = PyModuleDef_HEAD_INIT; \
		module.m_name = #id;                   \
		return PyModule_Create(&module);       \
	}

DEFINE_OPS(KERNEL_ID, ops)
{
	ops.def("gelu_fast(Tensor! out, Tensor x) -> ()");
	ops.def("rms_norm(Tensor! out, Tensor x, Tensor weight, float epsilon)"
		" -> ()");
}

IMPLEMENT_OPS(KERNEL_ID, ops)
{
	ops.impl("gelu_fast", TORCH_BOX(&gelu_fast));
	ops.impl("rms_norm", TORCH_BOX(&rms_norm));
}

/* The module is empty. Importing it loads the library, which adds the ops. */
DEFINE_MODULE(KERNEL_ID)
