# The -v in `-Xcuda-ptxas -v` is passed to ptxas, and does not enable the driver's verbose output.
# Needs: cuda
cat >k.cu <<'EOF'
#include "gpu.h"
__global__ void store(int *p) { *p = 1; }
int main() { store<<<1, 1>>>(nullptr); }
EOF
PATH=$PATH:$CUDA_PATH/bin
compiler_flags="-O2 -fgpu-rdc --offload-new-driver --offload-arch=sm_80 --cuda-path=$CUDA_PATH -nogpuinc -nogpulib
  -Wno-unknown-cuda-version -Qunused-arguments -Wl,--unresolved-symbols=ignore-all"
$LINK_CXX $compiler_flags -Xcuda-ptxas -v k.cu -o p 2>err || fail_test "$(tail -1 err)"
if grep -qE 'InstalledDir|-cc1' err; then
  fail_test "the compiler's commands were listed"
fi
