# Two equivalent target triples produce one image, with one copy of each variable.
print_main_source a >main.c
{
  echo 'extern int level;' | print_declare_target
  print_kernel_source a level
} >a.c
echo 'int level = 11;' | print_declare_target >level.c
$CC $OMP_LTO -c main.c a.c
$CC -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu -foffload-lto -c level.c
assert_link_statistics images=1 $LINK_CC $OMP_LTO main.o a.o level.o -o p
assert_stdout "1 11" ./p
