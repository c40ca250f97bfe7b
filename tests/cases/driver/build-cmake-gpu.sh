# CMake's CUDA and HIP languages, which have no linker launcher, compile and link through the module.
# Needs: cuda
echo '__device__ int twice(int v) { return 2 * v; }' | tee twice.cu >twice.hip
echo '__device__ int twice(int); __global__ void k(int *p) { *p = twice(*p); } int main() { k<<<1, 1>>>(0); }' | tee k.cu >k.hip
cat >CMakeLists.txt <<'EOF'
cmake_minimum_required(VERSION 3.21)
project(example ${LANGUAGE})
add_library(twice STATIC twice.${SUFFIX})
add_executable(app k.${SUFFIX})
target_link_libraries(app twice)
EOF
common_flags="-fgpu-rdc --offload-new-driver -Qunused-arguments -w"

PATH=$PATH:$CUDA_PATH/bin
module=-DCMAKE_PROJECT_INCLUDE=$(offlink cmake-module)
cmake "$module" -B cuda -G Ninja -DLANGUAGE=CUDA -DSUFFIX=cu -DCMAKE_CUDA_COMPILER=$CXX -DCMAKE_CUDA_ARCHITECTURES=80-real \
  -DCUDAToolkit_ROOT="$CUDA_PATH/targets/x86_64-linux" -DCMAKE_CUDA_FLAGS="$common_flags -foffload-lto" \
  -DCMAKE_EXE_LINKER_FLAGS="--offload-link" >/dev/null
cmake --build cuda
assert_file_contains 'offlink, for sm_80' <(offlink inspect cuda/app)
offlink check --arch sm_80 cuda/app

# CMake finds the HIP runtime through ROCm's hip-lang package. This stub package lets the link use the mock runtime.
use_gpu hip
mkdir -p rocm/lib/cmake/hip-lang
echo 'add_library(hip-lang::device INTERFACE IMPORTED)
set(_CMAKE_HIP_DEVICE_RUNTIME_TARGET hip-lang::device)' >rocm/lib/cmake/hip-lang/hip-lang-config.cmake
cmake "$module" -B hip -DLANGUAGE=HIP -DSUFFIX=hip -DCMAKE_HIP_COMPILER=$CXX -DCMAKE_HIP_ARCHITECTURES=gfx90a \
  -DCMAKE_HIP_COMPILER_ROCM_ROOT="$PWD/rocm" \
  -DCMAKE_HIP_FLAGS="$common_flags -nogpuinc -nogpulib -no-hip-rt -include $PWD/gpu.h -Wl,$PWD/runtime.o" >/dev/null
cmake --build hip
assert_file_contains 'offlink, for gfx90a' <(offlink inspect hip/app)
assert_file_contains 'launch _Z1kPi' <(hip/app)
assert_stdout 4 jq '[.commands[] | select(.reason == "the device code is not optimized") | .count] | add' <(offlink stats --json)
