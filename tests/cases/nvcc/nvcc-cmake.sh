# One line of CMake puts offlink on the device link, with either generator.
# Needs: cuda
use_nvcc
for name in first second; do print_nvcc_kernel $name >$name.cu; done
echo 'void launch_first(); int main() { launch_first(); }' >main.cpp
cat >CMakeLists.txt <<'EOF'
cmake_minimum_required(VERSION 3.25)
project(example CXX CUDA)
add_library(kernels STATIC first.cu second.cu)
add_executable(app main.cpp)
target_link_libraries(app kernels)
set_target_properties(kernels app PROPERTIES CUDA_SEPARABLE_COMPILATION ON INTERPROCEDURAL_OPTIMIZATION ON)
set_target_properties(app PROPERTIES CUDA_RESOLVE_DEVICE_SYMBOLS ON)
EOF
for generator in Ninja "Unix Makefiles"; do
  rm -rf build
  cmake -B build -G "$generator" -DCMAKE_CUDA_COMPILER="$NVCC" -DCMAKE_CUDA_ARCHITECTURES=90 -DCMAKE_PROJECT_INCLUDE="$(offlink cmake-module)" \
    -DCMAKE_CUDA_FLAGS="-include $SUPPORT/../gpu/nvidia/nvcc/padding.h" >/dev/null
  OFFLINK_STATS=1 cmake --build build >log 2>&1 || fail_test "$(cat log)"
  assert_stdout 1 grep -c '^offlink: kernels' log
  assert_file_contains 'kernels=2 dead=0 units=2' log
  offlink check --arch sm_90 build/app
done
