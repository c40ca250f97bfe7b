# OpenMP, HIP and CUDA code in one program each register with the corresponding runtime.
# Needs: cuda
print_kernel_source a 11 >a.c
$CC $OMP_LTO -c a.c
echo 'KERNEL on_amd() {} void amd() { on_amd<<<1, 1>>>(); }' >amd.hip
echo 'KERNEL on_nvidia() {} void nvidia() { on_nvidia<<<1, 1>>>(); }' >nvidia.cu
echo 'extern "C" int a(); void amd(), nvidia(); int main() { amd(); nvidia(); return a() - 11; }' >main.cpp
$CXX -c main.cpp
use_gpu hip 22 gfx90a,gfx1030
$COMPILE amd.hip
mv runtime.o hip-runtime.o
use_gpu cuda-lto 22 sm_70,sm_90
$COMPILE nvidia.cu
assert_link_statistics images=5 $LINK $OMP main.o a.o amd.o nvidia.o hip-runtime.o -o p
./p >log
assert_stdout $'launch on_amd\nlaunch on_nvidia' grep launch log
assert_stdout $'gfx1030 on_amd\ngfx90a on_amd\nsm_70 on_nvidia\nsm_90 on_nvidia' "$KERNELS" list-kernels p
