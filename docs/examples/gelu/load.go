// Loads the CPU build by path, calls it and checks the numbers:
//
//	CGO_CFLAGS=-IPATH/tvm_ffi/include go build load.go
//	./load PATH/libtvm_ffi.so /kernels/kernelsfs-examples/gelu@v1/kernel.so
package main

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdlib.h>
#include <tvm/ffi/c_api.h>

// Go cannot call a C function pointer, nor store its own pointers in a struct
// that it passes to C.
static int call(void *function, float *out, float *x, int64_t count)
{
	DLTensor tensor = { .device = { kDLCPU }, .ndim = 1, .shape = &count,
			    .dtype = { kDLFloat, 32, 1 } };
	DLTensor tensors[] = { tensor, tensor };
	TVMFFIAny result = { 0 }, arguments[] = {
		{ .type_index = kTVMFFIDLTensorPtr, .v_ptr = &tensors[0] },
		{ .type_index = kTVMFFIDLTensorPtr, .v_ptr = &tensors[1] },
	};

	tensors[0].data = out;
	tensors[1].data = x;
	return ((TVMFFISafeCallType)function)(NULL, arguments, 2, &result);
}
*/
import "C"

import (
	"fmt"
	"log"
	"math"
	"os"
	"runtime"
	"unsafe"
)

const count = 1001

func load(path string, flags C.int) unsafe.Pointer {
	// dlerror answers for the thread that called dlopen.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	name := C.CString(path)
	defer C.free(unsafe.Pointer(name))
	library := C.dlopen(name, C.RTLD_NOW|flags)
	if library == nil {
		log.Fatal(C.GoString(C.dlerror()))
	}
	return library
}

func gelu(x float64) float64 {
	return x / 2 * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x)))
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: load PATH/libtvm_ffi.so PATH/kernel.so")
	}

	// The runtime comes first: the mount chooses a build by what is loaded.
	load(os.Args[1], C.RTLD_GLOBAL)
	geluFast := C.dlsym(load(os.Args[2], 0), C.CString("__tvm_ffi_gelu_fast"))
	if geluFast == nil {
		log.Fatal("the library has no gelu_fast")
	}

	var out, x [count]C.float
	for i := range x {
		x[i] = C.float(i)/100 - 5
		out[i] = C.float(math.NaN())
	}
	if C.call(geluFast, &out[0], &x[0], count) != 0 {
		log.Fatal("gelu_fast failed")
	}

	for i := range x {
		want := gelu(float64(x[i]))
		if !(math.Abs(float64(out[i])-want) <= 1e-5) {
			log.Fatalf("gelu_fast(%g) is %g, not %g", x[i], out[i], want)
		}
	}
	fmt.Printf("all %d values match the reference\n", count)
}
