# Kernels and device variables are retained under --gc-sections with bfd, gold and mold.
{
  echo 'int level = 11;' | print_declare_target
  print_kernel_source a level
} >a.c
print_main_source a >main.c
$CC $OMP -O2 -ffunction-sections -fdata-sections -c *.c
for linker in bfd gold mold; do
  $LINK_CC $OMP -fuse-ld=$linker -Wl,--gc-sections main.o a.o -o $linker
  assert_stdout "1 11" ./$linker
done
