/*
 * The kernel's side of the tvm-ffi calling convention, for C and CUDA.
 * Nothing here allocates; a tensor is borrowed for the length of the call.
 */
#ifndef EXAMPLES_ARGUMENTS_H
#define EXAMPLES_ARGUMENTS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <tvm/ffi/c_api.h>

/* Leaves an error for the caller to collect. Returns what to return. */
static inline int raise_error(const char *kind, const char *message)
{
	TVMFFIErrorSetRaisedFromCStr(kind, message);
	return -1;
}

static inline int64_t tensor_count(const DLTensor *tensor)
{
	int64_t count = 1;

	for (int i = 0; i < tensor->ndim; i++)
		count *= tensor->shape[i];
	return count;
}

static inline void *tensor_data(const DLTensor *tensor)
{
	return (char *)tensor->data + tensor->byte_offset;
}

static inline bool tensor_is_contiguous(const DLTensor *tensor)
{
	int64_t stride = 1;

	if (!tensor->strides || tensor_count(tensor) == 0)
		return true;
	for (int i = tensor->ndim - 1; i >= 0; i--) {
		if (tensor->shape[i] != 1 && tensor->strides[i] != stride)
			return false;
		stride *= tensor->shape[i];
	}
	return true;
}

/*
 * Returns the argument if it is a contiguous tensor of floats of this width
 * on this kind of device, else NULL.
 */
static inline const DLTensor *tensor_argument(const TVMFFIAny *argument,
					      DLDeviceType device, int bits)
{
	const DLTensor *tensor;

	/* C passes a bare DLTensor; Python puts an object header before it. */
	if (argument->type_index == kTVMFFIDLTensorPtr)
		tensor = (const DLTensor *)argument->v_ptr;
	else if (argument->type_index == kTVMFFITensor)
		tensor = (const DLTensor *)(argument->v_obj + 1);
	else
		return NULL;

	if (tensor->device.device_type != device ||
	    tensor->dtype.code != kDLFloat || tensor->dtype.bits != bits ||
	    tensor->dtype.lanes != 1 || !tensor_is_contiguous(tensor))
		return NULL;
	return tensor;
}

/* Stores the argument in *value and returns true if it is a number. */
static inline bool number_argument(const TVMFFIAny *argument, float *value)
{
	if (argument->type_index == kTVMFFIFloat)
		*value = (float)argument->v_float64;
	else if (argument->type_index == kTVMFFIInt)
		*value = (float)argument->v_int64;
	else
		return false;
	return true;
}

#endif
