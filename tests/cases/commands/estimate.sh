# `estimate` finds the dead and duplicate kernels of a stock build under either generator, and changes no file.
use_gpu hip
print_large_kernel 'template <int> __global__ void common' >common.h
echo '#include "common.h"
KERNEL dead() {} void unused() { dead<<<1, 1>>>(); } void launch() { common<1><<<1, 1>>>(nullptr); }' >a.cpp
echo '#include "common.h"
void launch(); int main() { launch(); common<1><<<1, 1>>>(nullptr); }' >main.cpp
echo 'int host;' >host.cpp
flags=${COMPILE#* }
cat >CMakeLists.txt <<EOF
cmake_minimum_required(VERSION 3.21)
project(example CXX)
add_executable(app main.cpp a.cpp host.cpp)
set_source_files_properties(main.cpp a.cpp PROPERTIES COMPILE_FLAGS "-I$PWD ${flags% -c}")
target_link_libraries(app "$(sed "s|^[^ ]* ||; s|runtime.o|$PWD/&|" <<<"$STOCK")")
EOF
for generator in Ninja 'Unix Makefiles'; do
  rm -rf build
  CXX=$CXX cmake -B build -G "$generator" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON >/dev/null
  cmake --build build >/dev/null
  find build -type f -printf '%p %T@\n' >before
  offlink estimate build | tee report
  find build -type f -printf '%p %T@\n' | cmp - before
  assert_file_contains '3 objects, of which 2 have device code' report
  assert_file_contains '3 kernels, of which 1 are duplicates and 1 are dead' report
  assert_file_contains '-DCMAKE_PROJECT_INCLUDE="$(offlink cmake-module)"' report
  grep -qE 'one kernel edited.* [0-9.]+x' report
done
assert_fails_with 'has neither compile_commands.json nor .ninja_log' offlink estimate .
echo '[{' >build/compile_commands.json
assert_fails_with 'compile_commands.json: malformed' offlink estimate build
