# With -g, editing a file does not recompile kernels in other files that call only its unchanged functions.
use_gpu hip
for n in 1 2 3; do
  echo "__device__ int twice(int); KERNEL k$n(int *p) { *p = twice(*p) + $n; }" >k$n.hip
done
echo 'int main() {}' >main.hip
compile_provider() {
  printf '%s\n' "__device__ int twice(int x) { return $1 * x; }" "KERNEL own(int *p) { *p = $2; }" >provider.hip
  $COMPILE -g provider.hip
}
export OFFLINK_KEEP_KERNELS=1
$COMPILE -g ./*.hip
compile_provider 2 5
# Nine units: four kernels, and the data of five files.
assert_link_statistics compiled=9 $LINK k?.o main.o provider.o -o p
compile_provider 2 6
assert_link_statistics compiled=1 $LINK k?.o main.o provider.o -o warm
clear_cache
$LINK k?.o main.o provider.o -o cold
cmp warm cold
compile_provider 3 6
assert_link_statistics compiled=4 $LINK k?.o main.o provider.o -o p
