# The oldest CUDA 12 and CUDA 13 link cubins and bitcode. Clang 21 and older cannot run CUDA 13's fatbinary, and offlink can.
# Needs: cuda cuda12.0 cuda13
echo '__device__ int twice(int); __device__ int state = 3; KERNEL k() { state = twice(state); } int main() { k<<<1, 1>>>(); }' >k.cu
echo '__device__ int twice(int v) { return 2 * v; }' >twice.cu
for setup in "cuda12.0 22 sm_80,sm_90 +ptx80" "cuda13 19 sm_90 +ptx85" "cuda13 22 sm_90a,sm_100,sm_120 +ptx88"; do
  read -r toolchain version architectures ptx_version <<<"$setup"
  (
    CUDA_PATH=$TOOLCHAINS/$toolchain
    for mode in cuda cuda-lto; do
      use_gpu $mode "$version" "$architectures"
      $COMPILE -Xclang -target-sdk-version=12.0 --cuda-feature="$ptx_version" k.cu twice.cu
      $LINK k.o twice.o -o p
      assert_file_contains 'launch k' <(./p)
      for architecture in ${architectures//,/ }; do
        offlink check --arch "$architecture" p
      done
      if [ "$version" = 22 ]; then
        $STOCK -Xoffload-linker --plugin-opt=-mattr="$ptx_version" k.o twice.o -o stock
        assert_file_contains ' identical, 0 changed, 0 added, 0 removed' <(offlink diff stock p)
      fi
    done
  )
done
