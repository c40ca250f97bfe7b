# An array that a team shares with its parallel region uses no more shared memory than in the stock link.
# Needs: cuda openmp19 rocm-device-libs
use_gpu_openmp sm_80,gfx90a
for n in 1 2 3; do
  cat <<EOF
static inline void blend$n(const double *w, double *p, int i) { p[i] = w[0] * p[i] + w[1] * i + w[2] * p[i + $n] + w[3]; }
void spread$n(double *p, int n) {
#pragma omp target teams distribute is_device_ptr(p)
  for (int row = 0; row < n; row++) {
    double w[4] = {p[row], p[row + $n], p[2 * row], 1 / p[3 * row]};
#pragma omp parallel for
    for (int i = 0; i < n; i++) blend$n(w, p + row * n, i);
  }
}
EOF
done >spread.c
$STOCK -O3 -x c -fPIC -c spread.c
$STOCK -O3 -shared spread.o -o stock
$LINK -O3 -shared spread.o -o ours
compare_kernels absent=0 stock ours
