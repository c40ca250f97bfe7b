# A failed job or a crashed worker is reported with the input file's name, and leaves no output or temporary file.
# Needs: cuda
echo 'KERNEL bad() { asm volatile("no_such_instruction;"); } int main() { bad<<<1, 1>>>(); }' >k.cu
use_gpu cuda-lto
$COMPILE k.cu
$AR rc lib.a k.o
assert_fails_with "lib.a(k.o): cannot compile \`bad\` for sm_80: ptxas failed" $LINK lib.a -o p
assert_file_contains "command: $CUDA_PATH/bin/ptxas -m64" err
assert_file_contains no_such_instruction err
echo 'extern "C" __device__ double sine(double) asm("llvm.sin.f64"); KERNEL crash(double *p) { *p = sine(*p); }
int main() { crash<<<1, 1>>>(nullptr); }' >crash.cu
use_gpu cuda-lto 19
$COMPILE crash.cu
assert_fails_with "crash.o: cannot compile \`crash\` for sm_80: offlink failed (signal: 6" $LINK crash.o -o p
assert_file_contains "In function: crash" err
[ ! -e p ]
assert_stdout "" ls -A "$TMPDIR"
