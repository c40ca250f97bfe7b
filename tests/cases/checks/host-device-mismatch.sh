# The link rejects a variable whose host and device sizes differ, a kernel instantiated only for the host, and a
# duplicate device symbol.
# Needs: cuda
cat >size.cu <<'EOF'
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
__device__ int table[4];
#else
__device__ int table[8];
#endif
int main() {}
EOF
cat >host-only.cu <<'EOF'
template <class T> __global__ void k(T *p) { *p = 1; }
int main() {
#if !defined(__CUDA_ARCH__) && !defined(__HIP_DEVICE_COMPILE__)
  k<<<1, 1>>>((int *)nullptr);
#endif
}
EOF
echo '__device__ int twice(int v) { return 2 * v; }' | tee one.cu >two.cu
for gpu in hip cuda-lto cuda; do
  use_gpu $gpu
  $COMPILE size.cu host-only.cu one.cu two.cu
  assert_fails_with "size.o: \`table\` has a size mismatch: 32 bytes on the host and 16 for" $LINK size.o -o p
  assert_fails_with "host-only.o: \`void k<int>(int*)\` is in its entry table but not in its device code" $LINK host-only.o -o p
  assert_fails_with "duplicate device symbol \`twice(int)\`" $LINK -shared one.o two.o -o p
  assert_file_contains ">>> defined in one.o" err
  assert_file_contains ">>> defined in two.o" err
done
