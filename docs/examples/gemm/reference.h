/* What the fused GEMM must compute, in double precision, for C and C++. */
#ifndef EXAMPLES_GEMM_REFERENCE_H
#define EXAMPLES_GEMM_REFERENCE_H

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

#define GEMM_ALPHA 0.5
#define GEMM_BETA (-0.75)

/*
 * The next of a fixed series of eighths in [-1, 1]. Sums of their products
 * are exact in fp32, so the only error is the final rounding to fp16.
 */
static inline double gemm_sample(void)
{
	return (double)(random() % 17 - 8) / 8;
}

static inline double gemm_reference(double acc, double c, double aux,
				    double bias)
{
	double f = GEMM_ALPHA * acc + GEMM_BETA * c + aux;

	return (f + 1 > 0 ? f + 1 : 0) + bias + f;
}

/* True within one unit in the last place of fp16; false for NaN. */
static inline bool gemm_matches(double got, double want)
{
	return fabs(got - want) <= fabs(want) / 1024;
}

#endif
