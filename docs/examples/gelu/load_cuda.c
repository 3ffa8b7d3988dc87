/*
 * Loads the CUDA build by path, launches it and checks the numbers:
 *
 *	gelu-load-cuda /kernels/kernelsfs-examples/gelu@v1/kernel.so
 */
#include "../common/call.h"
#include "../common/gpu.h"
#include "check.h"

int main(int argc, char **argv)
{
	float out[COUNT], x[COUNT];
	int64_t shape[] = { COUNT };

	if (argc != 2)
		errx(2, "usage: gelu-load-cuda PATH/kernel.so");

	void *library = dlopen(argv[1], RTLD_NOW);
	if (!library)
		errx(1, "%s", dlerror());

	gelu_prepare(out, x);
	gpu_open();

	void *gpu_out = gpu_upload(out, sizeof(out));
	void *gpu_x = gpu_upload(x, sizeof(x));
	DLTensor out_tensor = float_tensor(kDLCUDA, 32, gpu_out, 1, shape);
	DLTensor x_tensor = float_tensor(kDLCUDA, 32, gpu_x, 1, shape);
	TVMFFIAny arguments[] = { pass_tensor(&out_tensor),
				  pass_tensor(&x_tensor) };

	call(library, "__tvm_ffi_gelu_fast", arguments, 2);
	gpu_download(out, gpu_out, sizeof(out));
	gelu_check(out, x);
	return 0;
}
