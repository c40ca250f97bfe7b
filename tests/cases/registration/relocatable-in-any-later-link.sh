# offlink's -r output runs after a stock link, after another -r link, and after --gc-sections with each host linker.
print_main_source a b >main.c
print_kernel_source a 11 >a.c
print_kernel_source b 22 >b.c
$CC $OMP_LTO -c *.c
$LINK_CC $OMP_LTO -r a.o -o first.o
$LINK_CC $OMP_LTO -r first.o b.o -o second.o
$CC $OMP_LTO main.o second.o -o p
assert_stdout "1 11 22" ./p
for linker in $LINKERS; do
  $LINK_CC $OMP_LTO -fuse-ld=$linker -Wl,--gc-sections main.o second.o -o p
  assert_stdout "1 11 22" ./p
done
