# Device code in bitcode and in native objects can call functions and share variables in both directions.
{
  echo 'extern int total; int native(void); int lto(void) { return total += 2; }' | print_declare_target
  print_kernel_source a 'native()'
} >a.c
{
  echo 'int total; int lto(void); int native(void) { return total += 10; }' | print_declare_target
  print_kernel_source b 'lto()'
} >b.c
print_main_source a b >main.c
$CC $OMP_LTO -c main.c a.c
$CC $OMP -c b.c
$LINK_CC $OMP_LTO main.o a.o b.o -o p
assert_stdout "1 10 12" ./p
