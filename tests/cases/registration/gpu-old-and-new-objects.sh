# CUDA and HIP objects from clang 19 and 22, and HIP objects from both drivers, link into one program.
# Needs: cuda
echo '__device__ int shared = 1; KERNEL old(int *p) { *p = shared; } void run() { old<<<1, 1>>>(nullptr); }' >old.cu
echo 'extern __device__ int shared; void run(); KERNEL k(int *p) { *p = shared; }
int main() { k<<<1, 1>>>(nullptr); run(); }' >main.cu
for configuration in "hip 19 hip" "cuda-lto 19 cuda-lto" "cuda 22 cuda-lto" "bundle 22 hip" "hip 22 bundle"; do
  read -r old_mode old_version new_mode <<<"$configuration"
  use_gpu $old_mode $old_version
  $COMPILE -Qunused-arguments -mcode-object-version=6 -w old.cu
  use_gpu $new_mode
  $COMPILE main.cu
  $LINK main.o old.o -o p
  ./p >log
  assert_stdout $'launch k\nlaunch old' grep launch log
  assert_stdout 1 grep -c fatbin log
  assert_stdout 1 grep -c unregister log
  assert_file_excludes WRONG log
  assert_stdout "k old" list_kernels p
done
use_gpu hip 19
$COMPILE old.cu
use_gpu hip
$COMPILE main.cu
assert_fails_with "main.o and old.o are for different code object versions" $LINK main.o old.o -o p
