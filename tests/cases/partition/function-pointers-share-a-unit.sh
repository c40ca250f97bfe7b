# The resource usage of a kernel includes that of an indirect callee whose address is taken in another file.
# Needs: cuda
cat >callee.cu <<'EOF'
static __device__ float heavy(float v) {
  __shared__ float space[256];
  float terms[40];
  for (int i = 0; i < 40; i++) terms[i] = space[(i * 7 + THREAD) & 255];
  BARRIER();
  for (int i = 0; i < 40; i++) v = v * terms[i] + terms[39 - i];
  return space[THREAD] = v;
}
__device__ float (*chosen)(float);
KERNEL choose() { chosen = heavy; }
EOF
cat >caller.cu <<'EOF'
extern __device__ float (*chosen)(float);
KERNEL choose();
KERNEL call(float *p) { *p = chosen(*p); }
KERNEL plain(float *p) { *p = 1; }
int main() { choose<<<1, 1>>>(); call<<<1, 1>>>(nullptr); plain<<<1, 1>>>(nullptr); }
EOF
for gpu in hip cuda-lto; do
  use_gpu $gpu
  $COMPILE callee.cu caller.cu
  $STOCK caller.o callee.o -o stock
  $LINK caller.o callee.o -o ours
  compare_kernels "identical=3" stock ours
done
