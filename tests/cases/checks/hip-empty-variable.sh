# A zero-size device variable links, although its offload entry has the same size field as a kernel's.
# Needs: cuda
cat >k.hip <<'EOF'
#include "gpu.h"
__device__ int none[0];
__global__ void locate(int **p) { *p = none; }
int main() { locate<<<1, 1>>>(nullptr); }
EOF
compiler_flags="-O2 -fgpu-rdc --offload-arch=gfx90a -Qunused-arguments"
$CXX $compiler_flags -x hip --offload-new-driver -nogpuinc -nogpulib -c k.hip
$LINK_CXX $compiler_flags --offload-new-driver -nogpulib --hip-link -no-hip-rt -Wl,--unresolved-symbols=ignore-all k.o -o p

# Two zero-size variables share a host address, and are still registered as variables.
echo '__device__ int other[0];' >>k.hip
for gpu in hip cuda-lto; do
  use_gpu $gpu
  $COMPILE -w k.hip
  $LINK k.o -o p
  assert_file_contains "variable none size=0" <(./p)
  offlink check p
done
