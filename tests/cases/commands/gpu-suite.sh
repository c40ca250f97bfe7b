# A subset of the NVIDIA suite builds and passes `offlink check`. Its OpenMP program, which needs no GPU, runs on the CPU devices.
# Needs: cuda openmp19
PROGRAMS='@(cuda-!(*compile*)|nvcc-recursion|clang-features|gcc-features)' OFFLINK=offlink "$SUPPORT/../../scripts/gpu-suite" suite sm_90
offlink check --arch sm_90 suite/offlink/*
assert_diff_reports '0 changed, 0 added, 1 removed' suite/{stock,offlink}/cuda-features
assert_file_contains never_launched differences
for program in suite/stock/cuda-*; do
  assert_same_image suite/{stock,offlink}/"${program##*/}"
done
LD_LIBRARY_PATH=suite/lib ldd suite/{stock,offlink}/* >libraries
assert_file_excludes "not found\|$TOOLCHAINS" libraries

source_directory=$SUPPORT/../gpu/nvidia/openmp/features
$LINK_CC $OMP_LTO "$source_directory"/*.c -o by-clang
assert_file_contains 'device says 5' <(./by-clang)
./by-clang
offlink gcc -O2 -fopenmp -fPIC -Wl,--offlink-cpu "$source_directory"/*.c -o by-gcc
LD_LIBRARY_PATH='' offlink run ./by-gcc
