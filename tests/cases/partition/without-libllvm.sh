# Without libLLVM, as under ROCm's clang, kernels have the stock link's machine code, and an edit compiles only a part of
# its file.
use_gpu bundle
COMPILE+=" -O3 -ffast-math"
STOCK+=" -O3 -shared"
compile_gpu_object sums <<'EOF'
#include "costly.h"
template <int N> __global__ void sums(const float *a, const int *kind, float *out, int n, int m) {
  COSTLY COSTLY COSTLY COSTLY
  float total[N], x[N];
  for (int k = 0; k < N; k++) total[k] = 0, x[k] = a[THREAD + 64 * k];
  for (int i = 0; i < n; i++)
    for (int j = 0; j < m; j++) {
      float r = a[i] + a[j], scale = kind[i] == kind[j] ? 4.f : 2.f;
      for (int k = 0; k < N; k++) {
        float d = __builtin_sqrtf((x[k] - a[j]) * (x[k] - a[j]) + a[i]);
        bool near = d < r;
        total[k] += (1 - d / r) * (near ? 76.f : 0.f);
        total[k] += (near ? 1 : 1 - (d - r) / scale) * (d - r < scale ? 45.f : 0.f);
      }
    }
  for (int k = 0; k < N; k++) out[THREAD + 64 * k] = total[k] * (N == 2 ? 3 : 1);
}
#define INSTANCE(N) template __global__ void sums<N>(const float *, const int *, float *, int, int);
INSTANCE(1) INSTANCE(2) INSTANCE(8)
EOF
export OFFLINK_LIBLLVM=0
$STOCK sums.o -o stock.so
offlink $STOCK sums.o -o ours.so
offlink diff stock.so ours.so
sed -i 's/? 3 : 1/? 5 : 1/' source.hip
$COMPILE -fPIC source.hip -o sums.o
assert_link_statistics "kernels=3 compiled=1" offlink $STOCK sums.o -o ours.so
