/*
 * GPU memory through the CUDA driver API, for short programs: a failure
 * exits with status 1, and memory lasts until the process ends.
 */
#ifndef EXAMPLES_GPU_H
#define EXAMPLES_GPU_H

#include <cuda.h>
#include <err.h>
#include <stdint.h>

#define GPU_CHECK(call) gpu_check((call), #call)

static inline void gpu_check(CUresult result, const char *step)
{
	const char *reason;

	if (result == CUDA_SUCCESS)
		return;
	if (cuGetErrorString(result, &reason) != CUDA_SUCCESS)
		reason = "unknown error";
	errx(1, "%s: %s (%d)", step, reason, result);
}

/*
 * Makes the first GPU current. Its primary context is the one that the CUDA
 * runtime inside a kernel library uses, so the two share memory.
 */
static inline CUdevice gpu_open(void)
{
	CUcontext context;
	CUdevice device;

	GPU_CHECK(cuInit(0));
	GPU_CHECK(cuDeviceGet(&device, 0));
	GPU_CHECK(cuDevicePrimaryCtxRetain(&context, device));
	GPU_CHECK(cuCtxSetCurrent(context));
	return device;
}

/* Returns the address of a copy of data on the GPU. */
static inline void *gpu_upload(const void *data, size_t size_bytes)
{
	CUdeviceptr copy;

	GPU_CHECK(cuMemAlloc(&copy, size_bytes));
	GPU_CHECK(cuMemcpyHtoD(copy, data, size_bytes));
	return (void *)(uintptr_t)copy;
}

/* Waits for every kernel that was launched, then copies back. */
static inline void gpu_download(void *data, const void *copy, size_t size_bytes)
{
	GPU_CHECK(cuCtxSynchronize());
	GPU_CHECK(cuMemcpyDtoH(data, (uintptr_t)copy, size_bytes));
}

#endif
