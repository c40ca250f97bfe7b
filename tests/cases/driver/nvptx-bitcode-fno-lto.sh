# NVPTX bitcode is compiled for its architecture even with -fno-lto, which clang 22 forwards to the device link.
# Needs: cuda
cat >k.cu <<'EOF'
#include "gpu.h"
__global__ void store(int *p) { *p = 1; }
int main() { store<<<1, 1>>>(nullptr); }
EOF
PATH=$PATH:$CUDA_PATH/bin
compiler_flags="-O2 -fgpu-rdc --offload-new-driver --offload-arch=sm_80 --cuda-path=$CUDA_PATH -nogpuinc -nogpulib
  -Wno-unknown-cuda-version -Qunused-arguments -Wl,--unresolved-symbols=ignore-all"
$CXX $compiler_flags -foffload-lto -c k.cu
$LINK_CXX $compiler_flags -fopenmp -fno-lto k.o -o p
