/*
 * Loads the CPU build by path, calls it and checks the numbers:
 *
 *	gelu-load /kernels/kernelsfs-examples/gelu@v1/kernel.so
 *
 * The program is linked with libtvm_ffi. That provides the kernel's runtime,
 * and tells the mount which framework to choose a build for.
 */
#include "../common/call.h"
#include "check.h"

int main(int argc, char **argv)
{
	float out[COUNT], x[COUNT];
	int64_t shape[] = { COUNT };

	if (argc != 2)
		errx(2, "usage: gelu-load PATH/kernel.so");

	void *library = dlopen(argv[1], RTLD_NOW);
	if (!library)
		errx(1, "%s", dlerror());

	DLTensor out_tensor = float_tensor(kDLCPU, 32, out, 1, shape);
	DLTensor x_tensor = float_tensor(kDLCPU, 32, x, 1, shape);
	TVMFFIAny arguments[] = { pass_tensor(&out_tensor),
				  pass_tensor(&x_tensor) };

	gelu_prepare(out, x);
	call(library, "__tvm_ffi_gelu_fast", arguments, 2);
	gelu_check(out, x);
	return 0;
}
