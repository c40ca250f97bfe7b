# Optimization remarks are printed with the original symbol names, on both a cache miss and a cache hit.
echo '__device__ int twice(int); KERNEL caller(int *p) { *p = twice(*p); } int main() { caller<<<1, 1>>>(nullptr); }' >k.hip
echo '__device__ int twice(int v) { return 2 * v; }' >twice.hip
echo 'KERNEL spare() {}' >spare.hip
use_gpu hip
$COMPILE *.hip
for inputs in "" "" spare.o; do
  $LINK -Rpass=inline k.o twice.o $inputs -o p 2>err
  assert_file_contains "'_Z5twicei' inlined into 'caller'" err
done
