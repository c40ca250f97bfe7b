# A kernel is retained when the program can look it up by name through the CUDA driver API.
# Needs: cuda
export PATH=$PATH:$CUDA_PATH/bin
cat >k.cu <<'EOF'
#include "gpu.h"
extern "C" int cudaGetFuncBySymbol(void **, const void *), cuFuncGetModule(void **, void *),
    cuModuleGetFunction(void **, void *, const char *);
KERNEL anchor() {}
KERNEL by_name(int *p) { *p = 7; }
int main() {
  void *known, *module, *found;
  cudaGetFuncBySymbol(&known, (void *)anchor);
  cuFuncGetModule(&module, known);
  return cuModuleGetFunction(&found, module, "by_name");
}
EOF
for function_name in cudaGetFuncBySymbol cuFuncGetModule cuModuleGetFunction; do
  echo "int $function_name(void) { return 0; }"
done >driver.c
$CC -shared -fPIC driver.c -o libdriver.so
$CC -c -DRUNTIME=cuda "$SUPPORT/recording-runtime.c" -o runtime.o
$CXX -O2 -w -fgpu-rdc --offload-new-driver -foffload-lto --offload-arch=sm_80 -nogpulib -nogpuinc --cuda-path="$CUDA_PATH" -c k.cu
$LINK_CXX -O2 --offload-link --cuda-path="$CUDA_PATH" k.o -Wl,runtime.o ./libdriver.so -o p
grep -qaF .text.by_name p || fail_test "by_name is not in the image"
assert_file_contains "can find kernels by name" <(offlink explain p)

# The lookup can be in a shared library that receives only a kernel handle from the program.
echo 'int cuFuncGetModule(void); int find(void *handle) { return cuFuncGetModule(); }' >find.c
$CC -shared -fPIC find.c ./libdriver.so -o libfind.so
use_gpu cuda-lto
echo 'extern "C" int find(void *); KERNEL anchor() {} KERNEL by_name() {} int main() { return find((void *)anchor); }' | compile_gpu_object k
assert_link_statistics dead=0 $LINK k.o ./libfind.so -Wl,-rpath-link=. -o p
