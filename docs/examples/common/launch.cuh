/* Where a CUDA kernel that is called through tvm-ffi must run. */
#ifndef EXAMPLES_LAUNCH_CUH
#define EXAMPLES_LAUNCH_CUH

#include <cuda_runtime.h>
#include <tvm/ffi/extra/c_env_api.h>

#include "arguments.h"

static inline int raise_cuda_error(cudaError_t status)
{
	return raise_error("RuntimeError", cudaGetErrorString(status));
}

/*
 * Calls launch(stream) with this GPU current and the caller's stream for it,
 * then restores the caller's GPU. Returns what launch does, or raises.
 */
template <typename Launch> static int launch_on(int device, Launch launch)
{
	int previous;
	cudaError_t status = cudaGetDevice(&previous);

	if (status == cudaSuccess)
		status = cudaSetDevice(device);
	if (status != cudaSuccess)
		return raise_cuda_error(status);

	void *stream = TVMFFIEnvGetStream(kDLCUDA, device);
	int result = launch(static_cast<cudaStream_t>(stream));

	if (previous != device)
		cudaSetDevice(previous);
	return result;
}

#endif
