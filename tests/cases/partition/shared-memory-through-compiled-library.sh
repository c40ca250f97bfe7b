# A kernel and a callback that it reaches through a native object use the same shared memory allocation.
# Needs: cuda
export PATH=$PATH:$CUDA_PATH/bin
cat >k.cu <<'EOF'
#include "gpu.h"
static __shared__ int tile[256];
extern "C" __device__ int library(int);
extern "C" __device__ int callback(int i) { return tile[i]; }
KERNEL k(int *p) { tile[THREAD] = p[THREAD]; BARRIER(); p[THREAD] = library(p[0]); }
int main() { k<<<1, 256>>>(nullptr); }
EOF
printf '#include "gpu.h"\nextern "C" __device__ int callback(int);\nextern "C" __device__ int library(int i) { return callback(i); }\n' >library.cu
cuda_flags="-O2 -w -fgpu-rdc --offload-new-driver --offload-arch=sm_80 -nogpulib -nogpuinc --cuda-path=$CUDA_PATH"
$CC -c -DRUNTIME=cuda "$SUPPORT/recording-runtime.c" -o runtime.o
$CXX $cuda_flags -foffload-lto -c k.cu
$CXX $cuda_flags -c library.cu
$LINK_CXX -O2 --offload-link --cuda-path="$CUDA_PATH" -save-temps k.o library.o -Wl,runtime.o -o p
grep -rlI '^\.version' . | xargs cat >all
grep -q 'st\.shared' all || fail_test "the kernel's store to shared memory was removed"
grep -q 'ld\.shared' all || fail_test "the callback's load from shared memory was removed"
