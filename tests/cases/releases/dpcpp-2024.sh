# Programs of DPC++ 2024.2 link and run, just in time and ahead of time. Its own wrapper tool writes the tables.
# Needs: sycl2024
use_sycl sycl2024
export OCL_ICD_FILENAMES=$SYCL/lib/libintelocl.so
print_sycl_kernel a 'triple(14 * one)' 'SYCL_EXTERNAL int triple(int);' >a.cpp
print_sycl_function 'int triple(int x) { return 3 * x; }' >triple.cpp
$ICPX -fsycl-targets=spir64,spir64_x86_64 -c a.cpp triple.cpp
compile_host_main a
for target in spir64 spir64_x86_64; do
  $LINK -fsycl-targets=$target main.o a.o triple.o -o p
  assert_stdout 42 ./p
done
