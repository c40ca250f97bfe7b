# offlink works as a launcher for the hipcc script.
# Needs: hipcc hip
use_gpu bundle
echo '__device__ int twice(int x) { return 2 * x; }' | compile_gpu_object twice
echo '__device__ int twice(int); KERNEL k(int *p) { *p = twice(*p); } int main() { k<<<1, 1>>>(0); }' | compile_gpu_object k
# The mock runtime replaces libamdhip64, which hipcc adds to the link.
mkdir lib bin
$AR rc lib/libamdhip64.a runtime.o
# Debian's hipcc runs clang by a versioned name.
ln -s /usr/lib/llvm-22/bin/clang bin/clang-15
ln -s /usr/lib/llvm-22/bin/clang bin/clang++-15
$AR rc lib/libclang_rt.builtins-x86_64.a
hipcc_prefix=$TOOLCHAINS/hipcc/usr
export HIP_PLATFORM=amd HIP_CLANG_PATH=$PWD/bin ROCM_PATH=$PWD HIP_PATH=$PWD PERL5LIB=$hipcc_prefix/share/perl5:$hipcc_prefix/bin
assert_link_statistics "kernels=1 images=1" offlink "$hipcc_prefix/bin/hipcc" -fgpu-rdc --offload-arch=gfx90a -nogpulib -Llib k.o twice.o -o p
assert_stdout k list_kernels p
assert_file_contains 'kernel ' <(./p)
