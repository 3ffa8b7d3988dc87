/*
 * The caller's side of the tvm-ffi calling convention. It is for short
 * programs: a failure prints its reason and exits with status 1.
 */
#ifndef EXAMPLES_CALL_H
#define EXAMPLES_CALL_H

#include <dlfcn.h>
#include <err.h>
#include <tvm/ffi/c_api.h>

/* Describes contiguous floats on device 0. Borrows data and shape. */
static inline DLTensor float_tensor(DLDeviceType device, uint8_t bits,
				    void *data, int ndim, int64_t *shape)
{
	return (DLTensor){
		.data = data,
		.device = { .device_type = device },
		.ndim = ndim,
		.dtype = { .code = kDLFloat, .bits = bits, .lanes = 1 },
		.shape = shape,
	};
}

static inline TVMFFIAny pass_tensor(DLTensor *tensor)
{
	return (TVMFFIAny){ .type_index = kTVMFFIDLTensorPtr, .v_ptr = tensor };
}

static inline TVMFFIAny pass_number(double number)
{
	return (TVMFFIAny){ .type_index = kTVMFFIFloat, .v_float64 = number };
}

/* Calls a function of a dlopened library that returns nothing. */
static inline void call(void *library, const char *symbol,
			const TVMFFIAny *arguments, int count)
{
	TVMFFISafeCallType function = dlsym(library, symbol);
	TVMFFIAny result = { 0 };
	TVMFFIObjectHandle error;

	if (!function)
		errx(1, "%s", dlerror());
	if (function(NULL, arguments, count, &result) == 0)
		return;

	TVMFFIErrorMoveFromRaised(&error);
	const TVMFFIErrorCell *cell = (void *)((TVMFFIObject *)error + 1);
	errx(1, "%s: %.*s", symbol, (int)cell->message.size,
	     cell->message.data);
}

#endif
