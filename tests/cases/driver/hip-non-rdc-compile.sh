# Compiling without -fgpu-rdc, which runs the linker wrapper with --emit-fatbin-only, embeds the same kernels as the
# stock toolchain.
echo 'KERNEL k(int *p) { *p = 1; } static __device__ int n; KERNEL count() { n++; }' >k.hip
compile_arguments="-O2 -x hip --offload-new-driver -nogpuinc -nogpulib -include gpu.h --offload-arch=gfx90a,gfx1030 -c k.hip"
$CXX $compile_arguments -o stock.o
assert_link_statistics images=2 $LINK_CXX $compile_arguments -o launched.o
assert_link_statistics images=2 $CXX -B"$(offlink shim-dir)" $compile_arguments -o shimmed.o
compare_kernels "identical=4 absent=0" stock.o launched.o
compare_kernels "identical=4 absent=0" stock.o shimmed.o
