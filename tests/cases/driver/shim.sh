# A link through -B produces the same output as the launcher, never runs the stock clang-linker-wrapper, and accepts the
# wrapper's options.
# Needs: openmp19
print_main_source a >main.c
print_kernel_source a 11 >a.c
shim_directory=$(offlink shim-dir)
assert_stdout "$shim_directory" offlink shim-dir
replace_tool clang-linker-wrapper 'exit 9'
llvm_19_libraries=$TOOLCHAINS/openmp19/usr/lib/llvm-19/lib
for clang in toolchain/bin/clang "clang-19 -L$llvm_19_libraries -Wl,-rpath,$llvm_19_libraries"; do
  $clang $OMP_LTO -Qunused-arguments -c main.c a.c
  offlink $clang $OMP_LTO -g main.o a.o -o launched
  assert_stdout "1 11" ./launched
  $clang -B"$shim_directory" $OMP_LTO -g main.o a.o -o p
  cmp p launched
  $clang -B"$shim_directory" $OMP_LTO -r a.o -o part.o
  $clang -B"$shim_directory" $OMP_LTO main.o part.o -o p
  assert_stdout "1 11" ./p
  $clang -B"$shim_directory" $OMP_LTO -save-temps -v main.o a.o -o p 2>err
  assert_stdout "1 11" ./p
  assert_file_contains offlink-registration.o err
  [ -s p.offlink/offlink-registration.o ]
  rm -r p.offlink
done
$CC $OMP_LTO -c main.c a.c
$CC -B"$shim_directory" $OMP_LTO --offload-jobs=1 --offload-compress main.o a.o -o p
assert_stdout "1 11" ./p
assert_fails_with "--wrapper-jobs is \`many\`" "$shim_directory/clang-linker-wrapper" --linker-path=ld --wrapper-jobs=many
