# A cubin with debug information has its PTX, in which LLVM numbers the calls, and the times of its source files. It must
# depend neither on what the same worker compiled before, nor on when it was compiled.
# Needs: cuda
use_gpu cuda-lto
COMPILE+=" -g"
export OFFLINK_JOBS=1
for name in first second; do
  compile_gpu_object $name <<EOF
__attribute__((noinline)) __device__ void update_$name(int *value) { *value += sizeof "$name"; }
__global__ void $name(int *value) { update_$name(value); }
void launch_$name() { $name<<<1, 1>>>(nullptr); }
EOF
done
$LINK -shared first.o second.o -o cold.so
clear_cache
touch -d yesterday source.hip
$LINK -shared first.o -o warm.so
$LINK -shared first.o second.o -o warm.so
cmp cold.so warm.so
