/* gemm_fused(d, a, b, c, aux, bias, alpha, beta), in one kernel launch. */
#include <initializer_list>

#include <cutlass/gemm/device/gemm_universal_with_broadcast.h>

#include "../common/launch.cuh"
#include "epilogue.cuh"

using cutlass::half_t;
using cutlass::gemm::GemmShape;
using cutlass::layout::RowMajor;

/*
 * Ampere's tensor-core instructions, which Hopper also has. Three stages of
 * this tile take 48 KiB of shared memory, which every such GPU can give.
 */
using BlockTile = GemmShape<128, 128, 32>;
using WarpTile = GemmShape<64, 64, 32>;
using Instruction = GemmShape<16, 8, 16>;
constexpr int stages = 3;

using Gemm = cutlass::gemm::device::GemmUniversalWithBroadcast<
	half_t, RowMajor, half_t, RowMajor, half_t, RowMajor, float,
	cutlass::arch::OpClassTensorOp, cutlass::arch::Sm80, BlockTile,
	WarpTile, Instruction, FusedEpilogue,
	cutlass::gemm::threadblock::GemmIdentityThreadblockSwizzle<>, stages>;

enum {
	D,
	A,
	B,
	C,
	AUX,
	BIAS,
	TENSOR_COUNT
};
enum {
	ALPHA = TENSOR_COUNT,
	BETA,
	ARGUMENT_COUNT
};

constexpr uintptr_t alignment_bytes = 16;

struct gemm_job {
	const DLTensor *tensors[TENSOR_COUNT];
	FusedEpilogue::Params scales;
	int m, n, k;
};

static bool has_shape(const DLTensor *tensor, std::initializer_list<int> shape)
{
	const int64_t *extent = tensor->shape;

	if (tensor->ndim != int(shape.size()))
		return false;
	for (int want : shape) {
		if (want <= 0 || *extent++ != want)
			return false;
	}
	return true;
}

static bool gemm_measure(gemm_job *job)
{
	const DLTensor *const *tensors = job->tensors;

	if (tensors[A]->ndim != 2 || tensors[B]->ndim != 2)
		return false;

	/* An extent too large for an int fails the comparisons below. */
	int m = job->m = int(tensors[A]->shape[0]);
	int k = job->k = int(tensors[A]->shape[1]);
	int n = job->n = int(tensors[B]->shape[1]);

	return has_shape(tensors[A], { m, k }) &&
	       has_shape(tensors[B], { k, n }) &&
	       has_shape(tensors[C], { m, n }) &&
	       has_shape(tensors[AUX], { m, n }) &&
	       has_shape(tensors[D], { m, n }) &&
	       has_shape(tensors[BIAS], { n }) && k % Gemm::kAlignmentA == 0 &&
	       n % Gemm::kAlignmentC == 0;
}

static int gemm_parse(const TVMFFIAny *arguments, int32_t count, gemm_job *job)
{
	if (count != ARGUMENT_COUNT ||
	    !number_argument(&arguments[ALPHA], &job->scales.alpha) ||
	    !number_argument(&arguments[BETA], &job->scales.beta))
		return raise_error("TypeError",
				   "expected gemm_fused(d, a, b, c, aux, bias, "
				   "alpha, beta)");

	for (int i = 0; i < TENSOR_COUNT; i++) {
		const DLTensor *tensor =
			tensor_argument(&arguments[i], kDLCUDA, 16);

		job->tensors[i] = tensor;
		if (!tensor ||
		    uintptr_t(tensor_data(tensor)) % alignment_bytes ||
		    tensor->device.device_id !=
			    job->tensors[0]->device.device_id)
			return raise_error("TypeError",
					   "tensors must be contiguous float16 "
					   "on one GPU, aligned to 16 bytes");
	}
	if (!gemm_measure(job))
		return raise_error("ValueError",
				   "shapes must be a[m, k], b[k, n], bias[n] "
				   "and else [m, n], none empty, with n and k "
				   "multiples of 8");
	return 0;
}

static int gemm_launch(const gemm_job &job, cudaStream_t stream)
{
	/* One slice of K, and one problem, so no stride between batches. */
	Gemm::Arguments arguments(
		cutlass::gemm::GemmUniversalMode::kGemm,
		{ job.m, job.n, job.k }, /*batch_count=*/1, job.scales,
		tensor_data(job.tensors[A]), tensor_data(job.tensors[B]),
		tensor_data(job.tensors[C]), tensor_data(job.tensors[AUX]),
		tensor_data(job.tensors[D]), tensor_data(job.tensors[BIAS]),
		/*ptr_Tensor=*/nullptr, 0, 0, 0, 0, 0, 0, 0, /*lda=*/job.k,
		/*ldb=*/job.n, /*ldc1=*/job.n, /*ldc2=*/job.n, /*ldd=*/job.n,
		/*ldr=*/0, /*ldt=*/0);
	cutlass::Status status = Gemm::can_implement(arguments);

	if (status == cutlass::Status::kSuccess)
		status = Gemm()(arguments, /*workspace=*/nullptr, stream);
	if (status != cutlass::Status::kSuccess)
		return raise_error("RuntimeError",
				   cutlassGetStatusString(status));
	return 0;
}

extern "C" TVM_FFI_DLL_EXPORT int
__tvm_ffi_gemm_fused(void *, const TVMFFIAny *arguments, int32_t count,
		     TVMFFIAny *)
{
	gemm_job job;

	if (gemm_parse(arguments, count, &job) < 0)
		return -1;
	return launch_on(
		job.tensors[D]->device.device_id,
		[&](cudaStream_t stream) { return gemm_launch(job, stream); });
}
