# The module puts offlink before each compile and link of C, C++ and Fortran, with Debian's CMake and Ninja and with the
# latest CMake and Make. It keeps the project's ccache. OFFLINK_DISABLE turns it off.
# Needs: servers
export CCACHE_DIR=$PWD/ccache
print_main_source a >main.c
mkdir library
print_kernel_source a 11 | sed 's/^int a/extern "C" &/' >library/a.cpp
cp dev.h library
printf '%s\n' 'use omp_lib' 'logical :: r' '!$omp target map(r)' 'r = omp_is_initial_device()' '!$omp end target' 'print *, r' end >f.f90
cat >CMakeLists.txt <<'EOF'
cmake_minimum_required(VERSION 3.21)
project(example C CXX Fortran)
add_subdirectory(library)
set(CMAKE_C_COMPILER_LAUNCHER ccache)
add_executable(app main.c)
target_link_libraries(app a)
target_link_options(app PRIVATE LINKER:--dependency-file=app.d)
add_executable(fortran f.f90)
target_link_options(fortran PRIVATE LINKER:--offlink-cpu)
EOF
cat >library/CMakeLists.txt <<'EOF'
project(library CXX)
set_property(DIRECTORY PROPERTY RULE_LAUNCH_COMPILE ccache)
add_library(a STATIC a.cpp)
EOF
export XDG_DATA_HOME="$PWD/data home"
for variant in 'cmake Ninja' "$TOOLCHAINS/servers/bin/cmake Unix Makefiles"; do
  rm -rf build
  cmake=${variant%% *}
  CC=$CC CXX=$CXX FC=gfortran CFLAGS="$OMP_LTO" CXXFLAGS="$OMP_LTO" FFLAGS="-fopenmp -fPIC" LD_LIBRARY_PATH='' \
    $cmake -B build -G "${variant#* }" -DCMAKE_PROJECT_INCLUDE="$(offlink cmake-module)" >/dev/null
  $cmake --build build -j2 -v >log
  assert_stdout 2 grep -cE 'offlink"? +ccache .*clang' log
  assert_stdout "1 11" build/app
  assert_file_contains 'offlink, for' <(offlink inspect build/app)
  LD_LIBRARY_PATH='' assert_stdout " F" offlink run build/fortran
  # The dependency file must name the final output as its target, and must not list deleted temporary files.
  assert_stdout app: cut -d' ' -f1 <(head -1 build/app.d)
  assert_file_excludes 'offlink-[^t]' build/app.d
done
rm build/app
OFFLINK_DISABLE=1 $cmake --build build
assert_file_excludes 'offlink, for' <(offlink inspect build/app)
