# A worker uses the same LLVM configuration as the linker, so the image is identical with and without libLLVM.
# Needs: cuda
cat >k.cu <<'EOF'
__device__ float values[64] = {1, 2};
__device__ int zeros[64];
__constant__ float scale = 2;
extern "C" __device__ __attribute__((const)) float sqrtf(float);
KERNEL k(float *p, int n) {
  for (int i = 0; i < n; i++) p[i] = p[i] * values[i & 63] + scale + zeros[i & 63]++;
  p[0] = sqrtf(p[1]);
}
int main() { k<<<1, 1>>>(nullptr, 1); }
EOF
echo 'extern "C" __device__ float sqrtf(float v) { return v + 1; }' >library.cu
for gpu in hip cuda-lto; do
  use_gpu $gpu
  $COMPILE k.cu
  ${COMPILE/-foffload-lto/} library.cu
  $LINK k.o library.o -o by-worker
  OFFLINK_LIBLLVM=0 $LINK k.o library.o -o by-linker
  offlink diff by-worker by-linker
done
