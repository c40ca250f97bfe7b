# --offload-compress produces a compressed bundle that the stock bundler can read.
echo 'KERNEL k(int *p) { *p = 1; } int main() { k<<<1, 1>>>(nullptr); }' >k.hip
for configuration in "hip 22" "hip 19" "bundle 22"; do
  use_gpu $configuration gfx90a,gfx1030
  $COMPILE k.hip
  $LINK k.o -o plain
  $LINK --offload-compress --offload-compression-level=9 k.o -o small
  $OBJCOPY --dump-section .hip_fatbin=bundle small copy
  assert_stdout CCOB head -c4 bundle
  compare_kernels "identical=2 absent=0" plain small
done
