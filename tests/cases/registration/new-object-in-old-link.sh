# A clang 19 link uses clang 19's entry layout, and rejects an object that is too new for its runtime.
# Needs: openmp19
llvm_19_libraries=$TOOLCHAINS/openmp19/usr/lib/llvm-19/lib
print_main_source a >main.c
print_kernel_source a 11 >a.c
for lto_flag in "" -foffload-lto; do
  clang-19 $OMP -O2 $lto_flag -c main.c a.c
  offlink clang-19 $OMP -O2 $lto_flag -L$llvm_19_libraries main.o a.o -o p
  LD_LIBRARY_PATH=$llvm_19_libraries assert_stdout "1 11" ./p
done
$CC $OMP -c a.c -o new.o
assert_fails_with "new.o: its entry table has version 1, which the OpenMP runtime of clang 19 cannot use" \
  offlink clang-19 $OMP -L$llvm_19_libraries main.o new.o -o p
