# Tests the clang release $1 against its own stock link, with the CUDA toolchain $2.
# Its programs are on PATH, with their version as a suffix.
. "$SUPPORT/common.sh"
release=$1 CC=clang-$1 CUDA_PATH=$TOOLCHAINS/${2:-cuda}
echo '__device__ int twice(int); __device__ int state = 3; KERNEL k() { state = twice(state); } KERNEL unused() {}
  int main() { k<<<1, 1>>>(); }' >k.src
echo '__device__ int twice(int v) { return 2 * v; }' >twice.src
for mode in hip bundle cuda cuda-lto; do
  use_gpu $mode "$release"
  $COMPILE k.src twice.src
  $STOCK k.o twice.o -o stock
  OFFLINK_KEEP_KERNELS=1 $LINK k.o twice.o -o p
  diff <(./stock | sort) <(./p | sort)
  assert_file_contains '2 identical' <(offlink diff stock p)
  $LINK k.o twice.o -o p
  assert_file_contains 'launch k' <(./p)
  offlink check p
done
offlink doctor $CC | grep 'HIP  *yes'

print_main_source a >main.c
print_kernel_source a 11 >a.c
$CC $OMP_LTO -c main.c a.c
assert_link_statistics "kernels=2 compiled=2" offlink $CC $OMP_LTO main.o a.o -o p
assert_stdout "1 11" ./p
