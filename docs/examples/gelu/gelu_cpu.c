#include "gelu.h"

TVM_FFI_DLL_EXPORT int __tvm_ffi_gelu_fast(void *self,
					   const TVMFFIAny *arguments,
					   int32_t count, TVMFFIAny *result)
{
	struct gelu_job job;

	(void)self;
	(void)result;
	if (gelu_parse(arguments, count, kDLCPU, &job) < 0)
		return -1;
	for (int64_t i = 0; i < job.count; i++)
		job.out[i] = gelu_fast(job.x[i]);
	return 0;
}
