# The bundle driver links `ld -r` output, supports host LTO, and supports a command that both compiles and links.
echo '__device__ int twice(int); KERNEL k(int *p) { *p = twice(*p); } int main() { k<<<1, 1>>>(nullptr); }' >k.hip
echo '__device__ int twice(int v) { return 2 * v; }' >twice.hip
use_gpu bundle
assert_kernel_launches() {
  assert_stdout "launch k" grep launch <(./p)
  assert_stdout k list_kernels p
  rm p
}
$COMPILE k.hip twice.hip
ld -r k.o twice.o -o both.o
$LINK both.o -o p
assert_kernel_launches
$LINK -nogpuinc -include gpu.h k.hip twice.o -o p
assert_kernel_launches
$COMPILE -flto k.hip twice.hip
$LINK -flto -fuse-ld=lld k.o twice.o -o p
assert_kernel_launches
