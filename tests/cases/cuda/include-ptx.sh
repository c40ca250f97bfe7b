# With --cuda-include-ptx, the fat binary has one complete module of PTX, which a later GPU can run.
# Needs: cuda
use_gpu cuda-lto 22 sm_75,sm_80
compile_gpu_object main <<<'__device__ int scale(int); KERNEL apply(int *p) { *p = scale(*p); } int main() { apply<<<1, 1>>>(nullptr); }'
compile_gpu_object scale <<<'__device__ __attribute__((noinline)) int scale(int x) { return 5 * x; }'
$LINK --cuda-include-ptx=all --no-cuda-include-ptx=sm_75 main.o scale.o -o p 2>err
assert_stdout "" cat err
assert_stdout "sm_80" sed -n 's/^\.target //p' <(cuobjdump -ptx p)
cuobjdump -xptx all p
ptxas -arch=sm_120 ./*.ptx -o later.cubin
offlink check --arch sm_120 p
$LINK main.o scale.o -o p
assert_check_reports 'that sm_120 cannot run' --arch sm_120 p

use_gpu cuda 22 sm_75,sm_80
$COMPILE source.hip -o scale.o
$LINK --cuda-include-ptx=sm_80 main.o scale.o -o p 2>err
assert_file_contains 'there is no image for compute_80: scale.o has no bitcode' err
