# Partitioned kernels have the same machine code and resource usage as with whole-program LTO, across files and
# architectures.
# Needs: cuda
cat >shared.h <<'EOF'
extern __device__ int hits;
extern __constant__ float weights[16];
__device__ float blend(float, int);
__device__ inline int &tally() { static int count; return count; }
template <int N> __global__ void scale(float *p) { p[THREAD] *= N; tally()++; }
EOF
cat >lib.cu <<'EOF'
#include "shared.h"
__device__ int hits;
__constant__ float weights[16];
static __device__ const int primes[] = {2, 3, 5, 7, 11, 13, 17, 19};
__device__ float blend(float v, int i) { return v * weights[i]; }
KERNEL reduce(float *p) {
  __shared__ float sums[64];
  __shared__ int flags[8];
  sums[THREAD] = blend(p[THREAD], THREAD); flags[THREAD & 7] = primes[hits];
  BARRIER();
  p[THREAD] = sums[63 - THREAD] + flags[THREAD / 8];
}
void library() { reduce<<<1, 1>>>(nullptr); scale<2><<<1, 1>>>(nullptr); }
EOF
cat >main.cu <<'EOF'
#include "shared.h"
void library();
KERNEL dynamic(float *p) { extern __shared__ float space[]; space[THREAD] = p[0]; BARRIER(); p[THREAD] = space[hits]; }
KERNEL count(float *p) { hits += blend(p[0], tally()); }
int main() { library(); dynamic<<<1, 1>>>(nullptr); count<<<1, 1>>>(nullptr); scale<2><<<1, 1>>>(nullptr); scale<3><<<1, 1>>>(nullptr); }
EOF
for configuration in "hip 22 gfx90a,gfx1100" "bundle 22 gfx90a,gfx1100" "bundle 19 gfx90a,gfx1100" "cuda-lto 22 sm_80,sm_120" "cuda-lto 19 sm_70,sm_90"; do
  use_gpu $configuration
  for options in "" -g; do
    $COMPILE $options main.cu lib.cu
    $STOCK $options main.o lib.o -o stock
    for setting in OFFLINK_RDC=auto OFFLINK_LIBLLVM=0 OFFLINK_RDC=on; do
      env $setting $LINK $options main.o lib.o -o ours
      compare_kernels "identical=10 absent=0" stock ours
    done
  done
done
