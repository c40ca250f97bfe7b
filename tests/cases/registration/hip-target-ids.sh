# Code for plain gfx90a is linked into each gfx90a image with target features, and an archive's unrequested
# architectures are omitted.
echo '__device__ int twice(int); KERNEL k(int *p) { *p = twice(*p); } int main() { k<<<1, 1>>>(nullptr); }' >k.hip
echo '__device__ int twice(int v) { return 2 * v; }' >twice.hip
for gpu in hip bundle; do
  use_gpu $gpu 22 gfx90a,gfx1030
  $COMPILE twice.hip
  rm -f lib.a
  $AR rc lib.a twice.o
  use_gpu $gpu 22 gfx90a:xnack+,gfx90a:xnack-
  $COMPILE k.hip
  $LINK k.o lib.a -o p
  assert_stdout $'gfx90a:xnack+ k\ngfx90a:xnack- k' "$KERNELS" list-kernels p
done
use_gpu bundle 22 gfx906
assert_fails_with "k.o: the link asks for none of its architectures" $LINK k.o lib.a -o p
