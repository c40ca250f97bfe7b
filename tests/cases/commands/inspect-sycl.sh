# `offlink inspect`, `check` and `diff` read SYCL programs from both drivers, including compressed and ahead-of-time
# images.
# Needs: sycl
use_sycl
print_sycl_kernel work 'triple(one)' 'SYCL_EXTERNAL int triple(int);' >work.cpp
print_sycl_function 'int triple(int x) { return 3 * x; }' >triple.cpp
compile_host_main work
$ICPX -fsycl-targets=spir64,spir64_x86_64 -c work.cpp triple.cpp
$ICPX -fsycl-targets=spir64,spir64_x86_64 --offload-compress main.o work.o triple.o -o stock
$LINK main.o work.o triple.o -o ours
print_image_summary() { offlink inspect --json --sort name "$1" | jq -r '[.files[].images[] | .triple, .format, .compression, .kernels[].demangled] | join(" ")'; }
assert_stdout 'spir64 spirv zstd work::{lambda()#1} spir64_x86_64 unknown zstd work::{lambda()#1}' print_image_summary stock
assert_stdout 'spir64 spirv  work::{lambda()#1}' print_image_summary ours
offlink check stock ours
offlink diff stock ours >changes || true
assert_file_contains '1 identical, 0 changed, 0 added, 1 removed' changes

# Change one constant in a function that the kernel calls.
print_sycl_function 'int triple(int x) { return 7 * x; }' >other.cpp
$ICPX -c other.cpp
$LINK main.o work.o other.o -o edited
offlink diff ours edited >changes || true
assert_file_contains '0 identical, 1 changed' changes

$ICPX main.o work.o -Wl,--unresolved-symbols=ignore-all -o broken 2>/dev/null
assert_check_reports 'calls `triple(int)`, which it does not define' broken
$ICPX --offload-new-driver -c work.cpp
$ICPX main.o work.o triple.o -o mixed
assert_check_reports '`work::{lambda()#1}` can be launched, and is in no image' mixed
$ICPX --offload-new-driver -c triple.cpp
$ICPX --offload-new-driver main.o work.o triple.o -o new
assert_stdout 'spir64 spirv  work::{lambda()#1}' print_image_summary new
