# Kernels are linked from host -flto objects with bfd, gold, lld and mold.
print_kernel_source a 11 >a.c
print_kernel_source b 22 >b.c
print_main_source a b >main.c
$CC $OMP -O2 -flto -c *.c
for linker in bfd gold lld mold; do
  $LINK_CC $OMP -O2 -flto -fuse-ld=$linker main.o a.o b.o -o $linker
  assert_stdout "1 11 22" ./$linker
done
