# Bitcode that was compiled with -g and no -O links, as in CMake's Debug configuration, also beside optimized code.
# Needs: cuda
use_gpu cuda-lto
echo '__device__ int scale(int); KERNEL apply(int *p) { int local = *p; *p = scale(local); } int main() { apply<<<1, 1>>>(nullptr); }' >main.cu
$COMPILE -O0 -g main.cu
compile_gpu_object scale <<<'__device__ int scale(int x) { return 5 * x; }'
for rdc_mode in auto on; do
  OFFLINK_RDC=$rdc_mode $LINK -g main.o scale.o -o p
  assert_file_contains 'launch apply' <(./p)
  assert_file_contains .debug_info <(cuobjdump -elf p)
done
