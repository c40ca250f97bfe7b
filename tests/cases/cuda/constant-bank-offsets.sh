# nvlink does not relocate the constant bank of a whole-program cubin. Each kernel still reads its own constants, after
# nvcc's link and after clang's compile, and the other kernels are still compiled apart.
# Needs: cuda
use_nvcc
for name in first second; do
  { echo "__constant__ int ${name}_data[8]; void set_$name(int *p) { cudaMemcpyToSymbol(${name}_data, p, 8); }" && print_nvcc_kernel $name "*p = ${name}_data[1];"; } >$name.cu
done
print_nvcc_kernel third >third.cu
$COMPILE first.cu second.cu third.cu
assert_link_statistics 'kernels=3' offlink $NVCC -arch=sm_90 -dlto -dlink first.o second.o third.o -o linked.o
[ "$(get_statistic units)" -gt 1 ]

use_compile cuda
for name in first second; do
  echo "__constant__ int ${name}_data[8] = {1, 2};"
  print_large_kernel "KERNEL $name" "PADDING; p[-1] = ${name}_data[1];"
done >k.cpp
print_large_kernel 'KERNEL third' 'PADDING;' >>k.cpp
offlink $COMPILE -include "$SUPPORT/../gpu/nvidia/nvcc/padding.h" k.cpp
offlink explain k.o --trace trace.json
[ "$(grep -o 'assembling kernels' trace.json | wc -l)" = 2 ]
for file in linked.o k.o; do
  assert_reads_constant $file first first_data
  assert_reads_constant $file second second_data
done
