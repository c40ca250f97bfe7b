# An empty __llvm_profile_* function, as in the GPU runtime of clang 21 and 22, does not prevent a split.
{
  print_kernel_source unused 8
  print_main_source
} >main.c
echo 'void __llvm_profile_register_function(void *unused) {}' | print_declare_target >stub.c
$CC $OMP_LTO -c main.c stub.c
assert_link_statistics dead=1 $LINK_CC $OMP_LTO main.o stub.o -o program
assert_stdout 1 ./program
