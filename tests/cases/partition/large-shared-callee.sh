# A large function that is never inlined is in the image once, however many kernels call it, and they have the stock
# link's code. Under CUDA, an edit to it compiles no kernel.
# Needs: cuda
{
  echo '#include "costly.h"'
  echo '__device__ __attribute__((noinline)) float helper(float *p, float x) { COSTLY p[THREAD] = x; return x * p[7]; }'
  for n in {1..40}; do
    echo "KERNEL k$n(float *p) { p[$n] = helper(p, $n); }"
  done
  echo "int main() { $(printf 'k%s<<<1, 1>>>(0); ' {1..40}) }"
} >k.cpp
for gpu in hip cuda-lto; do
  use_gpu $gpu
  $COMPILE k.cpp
  $STOCK k.o -o stock
  $LINK k.o -o ours
  compare_kernels identical=40 stock ours
  offlink extract -o $gpu ours
  assert_stdout 1 grep -c 'FUNC.*helper' <(llvm-readelf-22 --symbols $gpu/*)
done
sed -i 's/p\[7\];/p[8];/' k.cpp
$COMPILE k.cpp
assert_link_statistics compiled=1 $LINK k.o -o ours
