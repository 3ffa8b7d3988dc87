//! Loads the CPU build by path, calls it and checks the numbers:
//!
//!     rustc --edition 2021 load.rs
//!     ./load PATH/libtvm_ffi.so /kernels/kernelsfs-examples/gelu@v1/kernel.so

use std::ffi::{c_void, CStr, CString};
use std::os::raw::{c_char, c_int};
use std::ptr::{null, null_mut};

const COUNT: usize = 1001;
const RTLD_NOW: c_int = 0x2;
const RTLD_GLOBAL: c_int = 0x100;
const DEVICE_CPU: i32 = 1;
const CODE_FLOAT: u8 = 2;
const TYPE_TENSOR_POINTER: i32 = 7;

#[repr(C)]
struct DLTensor {
    data: *mut f32,
    device_type: i32,
    device_id: i32,
    ndim: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

/// A TVMFFIAny: the type's index, zero, and the value.
#[repr(C)]
struct Any(i32, u32, *const DLTensor);

type Function = unsafe extern "C" fn(*mut c_void, *const Any, i32, *mut Any) -> c_int;

#[link(name = "dl")]
extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> Option<Function>;
    fn dlerror() -> *const c_char;
}

fn load(path: &str, flags: c_int) -> Result<*mut c_void, String> {
    let path = CString::new(path).map_err(|error| error.to_string())?;
    let library = unsafe { dlopen(path.as_ptr(), RTLD_NOW | flags) };
    if library.is_null() {
        let reason = unsafe { CStr::from_ptr(dlerror()) };
        return Err(reason.to_string_lossy().into_owned());
    }
    Ok(library)
}

fn tensor(values: &mut [f32; COUNT]) -> DLTensor {
    static SHAPE: i64 = COUNT as i64;
    DLTensor {
        data: values.as_mut_ptr(),
        device_type: DEVICE_CPU,
        device_id: 0,
        ndim: 1,
        code: CODE_FLOAT,
        bits: 32,
        lanes: 1,
        shape: &SHAPE,
        strides: null(),
        byte_offset: 0,
    }
}

fn gelu(x: f64) -> f64 {
    let scale = (2.0 / std::f64::consts::PI).sqrt();
    x / 2.0 * (1.0 + (scale * (x + 0.044715 * x.powi(3))).tanh())
}

fn main() -> Result<(), String> {
    let paths: Vec<String> = std::env::args().skip(1).collect();
    if paths.len() != 2 {
        return Err("usage: load PATH/libtvm_ffi.so PATH/kernel.so".into());
    }

    // The runtime comes first: the mount chooses a build by what is loaded.
    load(&paths[0], RTLD_GLOBAL)?;
    let library = load(&paths[1], 0)?;
    let gelu_fast = unsafe { dlsym(library, b"__tvm_ffi_gelu_fast\0".as_ptr().cast()) }
        .ok_or("the library has no gelu_fast")?;

    let mut x: [f32; COUNT] = std::array::from_fn(|i| i as f32 / 100.0 - 5.0);
    let mut out = [f32::NAN; COUNT];
    let tensors = [tensor(&mut out), tensor(&mut x)];
    let arguments = [0, 1].map(|i| Any(TYPE_TENSOR_POINTER, 0, &tensors[i]));
    if unsafe { gelu_fast(null_mut(), arguments.as_ptr(), 2, &mut Any(0, 0, null())) } != 0 {
        return Err("gelu_fast failed".into());
    }

    for (value, result) in x.into_iter().zip(out) {
        let want = gelu(value.into());
        if !((f64::from(result) - want).abs() <= 1e-5) {
            return Err(format!("gelu_fast({value}) is {result}, not {want}"));
        }
    }
    println!("all {COUNT} values match the reference");
    Ok(())
}
