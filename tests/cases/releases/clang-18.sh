# A link of clang 18 with device code falls back to the stock toolchain, and one without goes there silently.
# Needs: clang18 cuda
use_conda_clang 18
echo 'KERNEL k(int *p) { *p = 1; } int main() { k<<<1, 1>>>(nullptr); }' >k.src
for mode in cuda bundle; do
  use_gpu $mode 18
  $COMPILE k.src
  assert_fails_with "unsupported compiler clang 18; offlink needs 19 or later" $LINK k.o -o p
  OFFLINK_STRICT=0 $LINK k.o -o p
  assert_file_contains 'launch k' <(./p)
done
compile_host_main
offlink clang-18 --offload-link main.o -o p
offlink doctor clang-18 | grep 'device code  *no'
