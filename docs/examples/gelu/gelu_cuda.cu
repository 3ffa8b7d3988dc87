#include <algorithm>

#include "../common/launch.cuh"
#include "gelu.h"

constexpr int64_t block_threads = 256;
constexpr int64_t max_blocks = 65535;

/* Unmangled, so that cuModuleGetFunction finds it in the cubins. */
extern "C" __global__ void gelu_fast_kernel(float *out, const float *x,
					    int64_t count)
{
	int64_t first = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
	int64_t step = int64_t(gridDim.x) * blockDim.x;

	for (int64_t i = first; i < count; i += step)
		out[i] = gelu_fast(x[i]);
}

static int gelu_launch(gelu_job job, cudaStream_t stream)
{
	int64_t blocks = (job.count + block_threads - 1) / block_threads;
	void *parameters[] = { &job.out, &job.x, &job.count };
	cudaError_t status = cudaLaunchKernel(
		gelu_fast_kernel, dim3(std::min(blocks, max_blocks)),
		dim3(block_threads), parameters, 0, stream);

	return status == cudaSuccess ? 0 : raise_cuda_error(status);
}

extern "C" TVM_FFI_DLL_EXPORT int
__tvm_ffi_gelu_fast(void *, const TVMFFIAny *arguments, int32_t count,
		    TVMFFIAny *)
{
	gelu_job job;

	if (gelu_parse(arguments, count, kDLCUDA, &job) < 0)
		return -1;
	/* CUDA refuses an empty grid. */
	if (job.count == 0)
		return 0;
	return launch_on(job.device_id, [&](cudaStream_t stream) {
		return gelu_launch(job, stream);
	});
}
