/* What the CPU and CUDA builds of gelu_fast(out, x) share. */
#ifndef EXAMPLES_GELU_H
#define EXAMPLES_GELU_H

#include <math.h>

#include "../common/arguments.h"

#ifdef __CUDACC__
#define GELU_ANYWHERE __host__ __device__
#else
#define GELU_ANYWHERE
#endif

struct gelu_job {
	float *out;
	const float *x;
	int64_t count;
	int device_id;
};

/* The tanh approximation of GELU. The first constant is sqrt(2 / pi). */
static inline GELU_ANYWHERE float gelu_fast(float x)
{
	float inner = 0.7978845608f * x * (1.0f + 0.044715f * x * x);

	return 0.5f * x * (1.0f + tanhf(inner));
}

/* Fills *job from the arguments (out, x) and returns 0, or raises. */
static inline int gelu_parse(const TVMFFIAny *arguments, int32_t count,
			     DLDeviceType device, struct gelu_job *job)
{
	if (count != 2)
		return raise_error("TypeError", "expected gelu_fast(out, x)");

	const DLTensor *out = tensor_argument(&arguments[0], device, 32);
	const DLTensor *x = tensor_argument(&arguments[1], device, 32);

	if (!out || !x)
		return raise_error("TypeError",
				   "out and x must be contiguous float32 "
				   "tensors on this build's device");
	if (tensor_count(out) != tensor_count(x) ||
	    out->device.device_id != x->device.device_id)
		return raise_error("ValueError",
				   "out and x differ in size or device");

	job->out = (float *)tensor_data(out);
	job->x = (const float *)tensor_data(x);
	job->count = tensor_count(x);
	job->device_id = x->device.device_id;
	return 0;
}

#endif
