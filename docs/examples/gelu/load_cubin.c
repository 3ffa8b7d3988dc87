/*
 * Loads a bare cubin by path with the CUDA driver, with no framework and no
 * dlopen, launches it and checks the numbers:
 *
 *	gelu-load-cubin /kernels/kernelsfs-examples/gelu@v1/cubin/sm_90.cubin
 */
#include "../common/gpu.h"
#include "check.h"

#define BLOCK_THREADS 256
#define BLOCKS ((COUNT + BLOCK_THREADS - 1) / BLOCK_THREADS)

int main(int argc, char **argv)
{
	float out[COUNT], x[COUNT];
	int64_t count = COUNT;
	CUfunction kernel;
	CUmodule module;

	if (argc != 2)
		errx(2, "usage: gelu-load-cubin PATH/cubin/sm_NN.cubin");

	gelu_prepare(out, x);
	gpu_open();
	GPU_CHECK(cuModuleLoad(&module, argv[1]));
	GPU_CHECK(cuModuleGetFunction(&kernel, module, "gelu_fast_kernel"));

	void *gpu_out = gpu_upload(out, sizeof(out));
	void *gpu_x = gpu_upload(x, sizeof(x));
	void *parameters[] = { &gpu_out, &gpu_x, &count };

	GPU_CHECK(cuLaunchKernel(kernel, BLOCKS, 1, 1, BLOCK_THREADS, 1, 1, 0,
				 NULL, parameters, NULL));
	gpu_download(out, gpu_out, sizeof(out));
	gelu_check(out, x);
	return 0;
}
