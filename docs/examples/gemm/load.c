/*
 * Loads the fused GEMM by path, launches it and compares it with the CPU:
 *
 *	gemm-load /kernels/kernelsfs-examples/gemm@v1/kernel.so
 */
#include <stdio.h>

#include "../common/call.h"
#include "../common/gpu.h"
#include "reference.h"

/* All different, and each spans several tiles and ends in a partial one. */
enum {
	M = 203,
	N = 136,
	K = 104
};

static _Float16 d[M * N], a[M * K], b[K * N], c[M * N], aux[M * N], bias[N];

/* Fills data with samples, and describes a copy of it on the GPU. */
static DLTensor sample_tensor(_Float16 *data, int ndim, int64_t *shape)
{
	size_t count = ndim == 2 ? shape[0] * shape[1] : shape[0];

	for (size_t i = 0; i < count; i++)
		data[i] = (_Float16)gemm_sample();

	void *copy = gpu_upload(data, count * sizeof(*data));
	return float_tensor(kDLCUDA, 16, copy, ndim, shape);
}

static void check_element(int row, int column)
{
	int at = row * N + column;
	double acc = 0;

	for (int i = 0; i < K; i++)
		acc += (double)a[row * K + i] * (double)b[i * N + column];

	double want = gemm_reference(acc, c[at], aux[at], bias[column]);
	if (!gemm_matches(d[at], want))
		errx(1, "d[%d][%d] is %g, not %g", row, column, (double)d[at],
		     want);
}

int main(int argc, char **argv)
{
	int64_t mn[] = { M, N }, mk[] = { M, K }, kn[] = { K, N }, n[] = { N };

	if (argc != 2)
		errx(2, "usage: gemm-load PATH/kernel.so");

	void *library = dlopen(argv[1], RTLD_NOW);
	if (!library)
		errx(1, "%s", dlerror());

	gpu_open();

	DLTensor tensors[] = {
		sample_tensor(d, 2, mn),   sample_tensor(a, 2, mk),
		sample_tensor(b, 2, kn),   sample_tensor(c, 2, mn),
		sample_tensor(aux, 2, mn), sample_tensor(bias, 1, n),
	};
	TVMFFIAny arguments[] = {
		pass_tensor(&tensors[0]), pass_tensor(&tensors[1]),
		pass_tensor(&tensors[2]), pass_tensor(&tensors[3]),
		pass_tensor(&tensors[4]), pass_tensor(&tensors[5]),
		pass_number(GEMM_ALPHA),  pass_number(GEMM_BETA),
	};

	call(library, "__tvm_ffi_gemm_fused", arguments, 8);
	gpu_download(d, tensors[0].data, sizeof(d));

	for (int row = 0; row < M; row++) {
		for (int column = 0; column < N; column++)
			check_element(row, column);
	}
	printf("all %d values match the reference\n", M * N);
	return 0;
}
