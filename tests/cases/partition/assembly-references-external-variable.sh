# Inline PTX can reference a device variable that another file defines.
# Needs: cuda
export PATH=$PATH:$CUDA_PATH/bin
printf '#include "gpu.h"\n__device__ int counter = 5;\n' >a.cu
cat >k.cu <<'EOF'
#include "gpu.h"
extern __device__ int counter;
KERNEL set(int n) { counter = n; }
KERNEL k(int *p) {
#ifdef __CUDA_ARCH__
  asm volatile("ld.global.u32 %0, [counter];" : "=r"(*p));
#endif
}
int main() { set<<<1, 1>>>(1); k<<<1, 1>>>(nullptr); }
EOF
$CC -c -DRUNTIME=cuda "$SUPPORT/recording-runtime.c" -o runtime.o
$CXX -O2 -w -fgpu-rdc --offload-new-driver -foffload-lto --offload-arch=sm_80 -nogpulib -nogpuinc --cuda-path="$CUDA_PATH" -c a.cu k.cu
$LINK_CXX -O2 --offload-link --cuda-path="$CUDA_PATH" a.o k.o -Wl,runtime.o -o p
./p | grep -qx 'launch k'
assert_file_contains "its inline assembly names \`counter\`" <(offlink explain p)

# The reference is also found after an escaped newline, and when no C++ code uses the variable.
sed -i '/^extern\|^KERNEL set/d; s/set<<<1, 1>>>(1); //; s/\[counter\]/[\\ncounter]/' k.cu
$CXX -O2 -w -fgpu-rdc --offload-new-driver -foffload-lto --offload-arch=sm_80 -nogpulib -nogpuinc --cuda-path="$CUDA_PATH" -c k.cu
$LINK_CXX -O2 --offload-link --cuda-path="$CUDA_PATH" a.o k.o -Wl,runtime.o -o p
