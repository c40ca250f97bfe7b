# An archive listed twice, as CMake does for cyclic dependencies, links as if listed once.
{
  echo 'int level = 11;' | print_declare_target
  print_kernel_source a level
} >a.c
print_main_source a >main.c
$CC $OMP -c *.c
$AR rc libk.a a.o
$LINK_CC $OMP main.o libk.a libk.a -o p
assert_stdout "1 11" ./p
