# A command that both compiles and links succeeds, names source files in errors, and forwards compiler warnings.
print_main_source a >main.c
print_kernel_source a 11 >a.c
assert_link_statistics compiled=2 $LINK_CC $OMP_LTO main.c a.c -o p
assert_stdout "1 11" ./p
{
  echo '#warning from the compiler'
  echo 'int absent(void);' | print_declare_target
  print_kernel_source a 'absent()'
} >a.c
assert_fails_with "of \`a\` in a.c" $LINK_CC $OMP_LTO main.c a.c -o p
assert_file_contains "from the compiler" err
echo 'syntax error' >a.c
assert_fails_with "a.c:1:1: error" $LINK_CC $OMP main.c a.c -o p
assert_fails_with "no such file or directory: 'absent.o'" $LINK_CC $OMP absent.o -o p
assert_stdout "" ls -A "$TMPDIR"
