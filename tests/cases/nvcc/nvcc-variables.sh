# NVVM takes a group for the whole program. No group may fold or copy what another writes, or have its own function pointers.
# Needs: cuda cuda13
programs=$SUPPORT/../gpu/nvidia/nvcc
# link_program NAME "NAME=VALUE..." [OPTION]
link_program() {
  rm -f ./*.o
  $COMPILE ${3-} "$programs/$1"/*.cu
  "$NVCC" -arch=sm_90 -dlto ./*.o -o stock
  assert_link_statistics "$2" offlink "$NVCC" -arch=sm_90 -dlto ./*.o -o p
  offlink explain p >explanation
  offlink check p
}
for toolchain in cuda cuda13; do
  use_nvcc $toolchain
  link_program shared-state "kernels=5 units=2"
  assert_file_contains 'they share' explanation
  "$KERNELS" compare-kernels stock p | grep 'worse=0 absent=0'
  assert_same_image stock p
done

link_program features "kernels=11 units=7"
assert_file_contains 'they use function pointers' explanation
assert_file_contains 'they share' explanation
"$KERNELS" compare-kernels stock p | grep 'worse=0 absent=0'
link_program features "kernels=13 units=7" -DDEVICE_LAUNCH
"$KERNELS" compare-kernels stock p | grep 'worse=0 absent=0'

link_program recursion units=1
assert_file_contains 'a kernel may recurse' explanation
compare_kernels identical=3 stock p

# Only the joined image shows this cycle.
print_nvcc_kernel direct >direct.cu
echo '__device__ int step(int); __device__ int (*next_step)(int) = step; __device__ int step(int n) { return n ? next_step(n - 1) * n : 1; }' >indirect.cu
print_nvcc_kernel indirect '*p = next_step(*p); next_step = nullptr;' >>indirect.cu
$COMPILE direct.cu indirect.cu
"$NVCC" -arch=sm_90 -dlto -dlink direct.o indirect.o -o stock.o
offlink "$NVCC" -arch=sm_90 -dlto -dlink direct.o indirect.o -o linked.o
compare_kernels absent=0 stock.o linked.o

# Each group has its own copy of a table that nothing writes.
echo '__device__ int table[4] = {2, 3, 5, 7};' >direct.cu
print_nvcc_kernel direct '*p = table[*p];' >>direct.cu
{ echo 'extern __device__ int table[4];'; print_nvcc_kernel indirect '*p = table[*p] + 1;'; } >indirect.cu
$COMPILE direct.cu indirect.cu
assert_link_statistics units=2 offlink "$NVCC" -arch=sm_90 -dlto -dlink direct.o indirect.o -o linked.o
sed -i 's/\*p = table/table[0] = table/' indirect.cu
$COMPILE indirect.cu
assert_link_statistics units=1 offlink "$NVCC" -arch=sm_90 -dlto -dlink direct.o indirect.o -o linked.o

# A table in constant memory is not copied.
echo "__constant__ int table[10000] = {$(seq -s, 10000)};" >direct.cu
print_nvcc_kernel direct '*p = table[*p];' >>direct.cu
{ echo 'extern __constant__ int table[10000];'; print_nvcc_kernel indirect '*p = table[*p] + 1;'; } >indirect.cu
$COMPILE direct.cu indirect.cu
assert_link_statistics units=1 offlink "$NVCC" -arch=sm_90 -dlto -dlink direct.o indirect.o -o linked.o
assert_file_contains 'they use constant memory' <(offlink explain linked.o)
