//! The plugin that libgomp loads into a program. It forwards each request to the device process.
//!
//! `rustc` compiles it without Cargo, so it uses only the standard library.

#![allow(non_snake_case)]

mod connection;
#[path = "../src/protocol.rs"]
mod protocol;

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::slice;
use std::sync::atomic::{AtomicBool, Ordering};

use self::connection::{exit_with_error, lock_connection};
use self::protocol::{ALLOCATE, FREE, LOAD, READ, RUN, UNLOAD, WRITE};

const CAPABILITY_OPENMP: c_uint = 4;
const DEVICE_TYPE: c_int = 0x4c46;

/// A launch argument with this bit has its value in the next word.
const HAS_SECOND_WORD: u64 = 1 << 7;

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn calloc(count: usize, size: usize) -> *mut [u64; 2];
}

/// The image descriptor that `docs/tables.md` specifies.
#[repr(C)]
struct Image {
    data: *const u8,
    size: usize,
    entries: *const TableEntry,
    entry_count: usize,
}

#[repr(C)]
struct TableEntry {
    offset: u64,
    size: u64,
    description: *const c_char,
}

/// libgomp accepts only a plugin of its own version, which can be detected only from its exported symbols.
#[unsafe(no_mangle)]
extern "C" fn GOMP_OFFLOAD_version() -> c_uint {
    const LAZY_IF_LOADED: c_int = 1 | 4;
    // SAFETY: both functions accept any C string.
    let is_exported = |name: &&CStr| unsafe {
        !dlsym(dlopen(c"libgomp.so.1".as_ptr(), LAZY_IF_LOADED), name.as_ptr()).is_null()
    };
    let symbols = [c"GOMP_PLUGIN_target_rev", c"GOMP_target_map_indirect_ptr"];
    1 + symbols.into_iter().filter(is_exported).count() as c_uint
}

#[unsafe(no_mangle)]
extern "C" fn GOMP_OFFLOAD_get_name() -> *const c_char {
    c"offlink-cpu".as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn GOMP_OFFLOAD_get_caps() -> c_uint {
    CAPABILITY_OPENMP
}

#[unsafe(no_mangle)]
extern "C" fn GOMP_OFFLOAD_get_type() -> c_int {
    DEVICE_TYPE
}

/// libgomp loads this file once under each of its names.
#[unsafe(no_mangle)]
extern "C" fn GOMP_OFFLOAD_get_num_devices() -> c_int {
    static IS_COUNTED: AtomicBool = AtomicBool::new(false);
    c_int::from(!IS_COUNTED.swap(true, Ordering::Relaxed))
}

#[unsafe(no_mangle)]
extern "C" fn GOMP_OFFLOAD_init_device(_: c_int) -> bool {
    connection::start_device();
    true
}

#[unsafe(no_mangle)]
extern "C" fn GOMP_OFFLOAD_fini_device(_: c_int) -> bool {
    connection::stop_device();
    true
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GOMP_OFFLOAD_load_image(
    _: c_int,
    version: c_uint,
    image: &Image,
    table: &mut *mut [u64; 2],
) -> c_int {
    let version = version & 0xffff;
    if version != 1 {
        exit_with_error(&format!("unsupported CPU device image version {version}; upgrade offlink"));
    }
    let mut connection = lock_connection();
    // SAFETY: offlink wrote the image descriptor, and libgomp frees the table.
    unsafe {
        let base = connection.send_request(LOAD, 0, slice::from_raw_parts(image.data, image.size));
        connection.images.insert(image.data.addr(), base);
        *table = calloc(image.entry_count + 1, size_of::<[u64; 2]>());
        for (index, entry) in slice::from_raw_parts(image.entries, image.entry_count).iter().enumerate() {
            let start = base + entry.offset;
            *table.add(index) = [start, start + entry.size];
            connection
                .kernels
                .insert(start, CStr::from_ptr(entry.description).to_string_lossy().into_owned());
        }
    }
    // The last row is for the ICVs, which this device does not have. libgomp requires it from 15, and accepts it before.
    image.entry_count as c_int + 1
}

#[unsafe(no_mangle)]
extern "C" fn GOMP_OFFLOAD_unload_image(_: c_int, _: c_uint, image: &Image) -> bool {
    let mut connection = lock_connection();
    let base = connection.images.remove(&image.data.addr());
    base.map(|base| connection.send_request(UNLOAD, base, &[])).is_some()
}

#[unsafe(no_mangle)]
extern "C" fn GOMP_OFFLOAD_alloc(_: c_int, size: u64) -> u64 {
    lock_connection().exchange_data(ALLOCATE, 0, size, &[], &mut [])
}

#[unsafe(no_mangle)]
extern "C" fn GOMP_OFFLOAD_free(_: c_int, address: u64) -> bool {
    lock_connection().send_request(FREE, address, &[]);
    true
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GOMP_OFFLOAD_host2dev(_: c_int, to: u64, from: *const u8, size: usize) -> bool {
    if size > 0 {
        // SAFETY: only the `write` system call accesses it, and that fails on an invalid address.
        lock_connection().send_request(WRITE, to, unsafe { slice::from_raw_parts(from, size) });
    }
    true
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GOMP_OFFLOAD_dev2host(_: c_int, to: *mut u8, from: u64, size: usize) -> bool {
    if size > 0 {
        // SAFETY: only the `read` system call accesses it, and that fails on an invalid address.
        let output = unsafe { slice::from_raw_parts_mut(to, size) };
        lock_connection().exchange_data(READ, from, size as u64, &[], output);
    }
    true
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GOMP_OFFLOAD_dev2dev(device: c_int, to: u64, from: u64, size: usize) -> bool {
    let mut bytes = vec![0; size];
    // SAFETY: `bytes` has that size.
    unsafe {
        GOMP_OFFLOAD_dev2host(device, bytes.as_mut_ptr(), from, size)
            && GOMP_OFFLOAD_host2dev(device, to, bytes.as_ptr(), size)
    }
}

/// libgomp 16 rejects a plugin without it.
#[unsafe(no_mangle)]
unsafe extern "C" fn GOMP_OFFLOAD_memset(device: c_int, to: u64, value: c_int, size: usize) -> bool {
    // SAFETY: the vector has that size.
    unsafe { GOMP_OFFLOAD_host2dev(device, to, vec![value as u8; size].as_ptr(), size) }
}

/// With no `async_run`, libgomp runs a `nowait` region synchronously, which OpenMP allows.
#[unsafe(no_mangle)]
unsafe extern "C" fn GOMP_OFFLOAD_run(_: c_int, kernel: u64, variables: u64, mut arguments: *const u64) {
    let mut words = vec![variables];
    // SAFETY: the list of arguments ends with a zero.
    unsafe {
        while let Some(&word) = arguments.as_ref().filter(|&&word| word != 0) {
            let length = if word & HAS_SECOND_WORD == 0 { 1 } else { 2 };
            words.extend(slice::from_raw_parts(arguments, length));
            arguments = arguments.add(length);
        }
    }
    let bytes: Vec<u8> = words.into_iter().chain([0]).flat_map(u64::to_ne_bytes).collect();
    connection::flush_output();
    lock_connection().send_request(RUN, kernel, &bytes);
}

/// The device process loads this library before libgomp, so kernels call these OpenMP routines.
macro_rules! define_device_routines {
    ($($value:literal: $($name:ident),+;)+) => {$($(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> c_int {
            $value
        }
    )+)+};
}

define_device_routines! {
    0: omp_is_initial_device, omp_is_initial_device_, omp_get_device_num, omp_get_device_num_;
    1: omp_get_initial_device, omp_get_initial_device_, omp_get_num_devices, omp_get_num_devices_;
}
