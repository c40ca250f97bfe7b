# Kernels and device variables are retained under --gc-sections with lld.
{
  echo 'int level = 11;' | print_declare_target
  print_kernel_source a level
} >a.c
print_main_source a >main.c
$CC $OMP -O2 -ffunction-sections -fdata-sections -c *.c
$LINK_CC $OMP -fuse-ld=lld -Wl,--gc-sections main.o a.o -o p
assert_stdout "1 11" ./p
