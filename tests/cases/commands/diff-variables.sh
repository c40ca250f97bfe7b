# `offlink diff` reports a device variable that was resized, removed or duplicated.
# Needs: cuda
for gpu in hip cuda-lto; do
  use_gpu $gpu
  echo '__device__ int table[4]; __device__ int extra;' | compile_gpu_object before
  echo '__device__ int table[8];' | compile_gpu_object after
  $LINK -shared before.o -o before
  $LINK -shared after.o -o after
  assert_diff_reports "variable table: 16 bytes -> 32 bytes" before after
  assert_diff_reports "variable extra: 4 bytes -> none" before after
  assert_diff_reports "0 removed, 2 other differences" before after
done
for name in a b; do
  {
    echo 'static int count(void) { static int n; return ++n; }' | print_declare_target
    print_kernel_source $name 'count()'
  } >$name.c
done
$CC $OMP_LTO -fPIC -c a.c b.c
$LINK_CC $OMP_LTO -shared a.o -o once
$LINK_CC $OMP_LTO -shared a.o b.o -o twice
assert_diff_reports "variable count.n: 4 bytes -> 4 bytes, 4 bytes" once twice
