# Inserting a line before a target region, or changing the source file's inode, recompiles nothing.
{
  print_kernel_source a 11
  print_kernel_source b 22
  print_main_source a b
} >main.c
$CC $OMP_LTO -c main.c
assert_link_statistics compiled=3 $LINK_CC $OMP_LTO main.o -o p
{
  echo '// A new line.'
  cat main.c
} >saved
mv saved main.c
$CC $OMP_LTO -c main.c
assert_link_statistics "compiled=0 joined=1" $LINK_CC $OMP_LTO main.o -o p
assert_stdout "1 11 22" ./p
