#ifndef EXAMPLES_GEMM_EPILOGUE_CUH
#define EXAMPLES_GEMM_EPILOGUE_CUH

#include <cutlass/array.h>
#include <cutlass/numeric_conversion.h>
#include <cutlass/numeric_types.h>

/*
 *	F = alpha * acc + beta * C + aux
 *	D = relu(F + 1) + bias + F
 *
 * An output operator for CUTLASS's EpilogueWithBroadcast, which dictates the
 * members' names. It runs on the accumulators before they leave the chip, so
 * F is never stored, and is not rounded to fp16. C and aux are that
 * epilogue's two sources, bias is its vector, and D is its Z; T is unused.
 */
struct FusedEpilogue {
	using ElementOutput = cutlass::half_t;
	using ElementC = cutlass::half_t;
	using ElementVector = cutlass::half_t;
	using ElementZ = cutlass::half_t;
	using ElementT = cutlass::half_t;
	using ElementAccumulator = float;
	using ElementCompute = float;

	/* One 128-bit access. */
	static constexpr int kElementsPerAccess = 8;
	static constexpr int kCount = kElementsPerAccess;
	static constexpr bool kIsSingleSource = false;
	static constexpr bool kIsHeavy = false;
	static constexpr bool kStoreZ = true;
	static constexpr bool kStoreT = false;

	using Halves = cutlass::Array<cutlass::half_t, kCount>;
	using Floats = cutlass::Array<float, kCount>;
	using Widen =
		cutlass::NumericArrayConverter<float, cutlass::half_t, kCount>;
	using Narrow =
		cutlass::NumericArrayConverter<cutlass::half_t, float, kCount>;

	struct Params {
		float alpha;
		float beta;
	};

	Params params;

	CUTLASS_HOST_DEVICE
	explicit FusedEpilogue(const Params &initial) : params(initial)
	{
	}

	/* Even when beta is 0, because aux is a source too. */
	CUTLASS_HOST_DEVICE bool is_source_needed() const
	{
		return true;
	}

	/* The ReLU needs the whole sum, so the launcher never splits K. */
	CUTLASS_HOST_DEVICE void set_k_partition(int, int)
	{
	}

	CUTLASS_HOST_DEVICE
	void operator()(Halves &d, Halves &, const Floats &acc, const Halves &c,
			const Halves &aux, const Floats &bias) const
	{
		Floats wide_c = Widen()(c);
		Floats wide_aux = Widen()(aux);
		Floats wide_d;

		CUTLASS_PRAGMA_UNROLL
		for (int i = 0; i < kCount; i++) {
			float f = params.alpha * acc[i] +
				  params.beta * wide_c[i] + wide_aux[i];

			wide_d[i] = fmaxf(f + 1.0f, 0.0f) + bias[i] + f;
		}
		d = Narrow()(wide_d);
	}

	/* The form without sources must exist, but is never reached. */
	CUTLASS_HOST_DEVICE
	void operator()(Halves &, Halves &, const Floats &,
			const Floats &) const
	{
	}
};

#endif
