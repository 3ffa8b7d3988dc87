/* Runs the GEMM's own epilogue on the CPU, so it needs no GPU. */
#include <err.h>
#include <stdio.h>

#include "epilogue.cuh"
#include "reference.h"

constexpr int rounds = 1000;
constexpr int width = FusedEpilogue::kCount;

static void check_fragment(const FusedEpilogue &epilogue)
{
	FusedEpilogue::Halves d, unused, c, aux;
	FusedEpilogue::Floats acc, bias;

	for (int i = 0; i < width; i++) {
		/* Wide enough to fall on both sides of the ReLU. */
		acc[i] = float(8 * gemm_sample() + gemm_sample() / 8);
		c[i] = cutlass::half_t(gemm_sample());
		aux[i] = cutlass::half_t(gemm_sample());
		bias[i] = float(gemm_sample());
	}
	epilogue(d, unused, acc, c, aux, bias);

	for (int i = 0; i < width; i++) {
		double want = gemm_reference(acc[i], float(c[i]), float(aux[i]),
					     bias[i]);

		if (!gemm_matches(float(d[i]), want))
			errx(1, "the epilogue gave %g, not %g", float(d[i]),
			     want);
	}
}

int main()
{
	FusedEpilogue epilogue(FusedEpilogue::Params{ GEMM_ALPHA, GEMM_BETA });

	for (int i = 0; i < rounds; i++)
		check_fragment(epilogue);
	printf("all %d values match the reference\n", rounds * width);
	return 0;
}
