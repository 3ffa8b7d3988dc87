/* The input that the gelu programs use, and the check of their output. */
#ifndef EXAMPLES_GELU_CHECK_H
#define EXAMPLES_GELU_CHECK_H

#include <err.h>
#include <math.h>
#include <stdio.h>

/* Not a multiple of a block's threads, so a GPU's last block is partial. */
#define COUNT 1001
#define TOLERANCE 1e-5

/* Spreads x over [-5, 5], and fills out with what no check accepts. */
static inline void gelu_prepare(float *out, float *x)
{
	for (int i = 0; i < COUNT; i++) {
		x[i] = -5.0f + 10.0f * (float)i / (COUNT - 1);
		out[i] = NAN;
	}
}

/* Exits with status 1 unless out matches a double-precision reference. */
static inline void gelu_check(const float *out, const float *x)
{
	for (int i = 0; i < COUNT; i++) {
		double cubic = x[i] + 0.044715 * pow(x[i], 3);
		double want = x[i] / 2 * (1 + tanh(sqrt(2 / M_PI) * cubic));

		if (!(fabs(out[i] - want) <= TOLERANCE))
			errx(1, "gelu_fast(%g) is %g, not %g", x[i], out[i],
			     want);
	}
	for (int i = 300; i <= 700; i += 100)
		printf("gelu_fast(%2g) = %9.6f\n", x[i], out[i]);
	printf("all %d values match the reference\n", COUNT);
}

#endif
