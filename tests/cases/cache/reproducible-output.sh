# Linking the same inputs twice produces identical bytes, for ELF and for bitcode device code.
print_kernel_source a 11 >a.c
print_kernel_source b 22 >b.c
print_main_source a b >main.c
$CC $OMP -g -c main.c a.c
$CC $OMP -g -O2 -foffload-lto -c b.c -o blto.o
$CC $OMP -g -c b.c
for i in 1 2; do
  $LINK_CC $OMP -g main.o a.o b.o -o p
  mv p elf$i
  $LINK_CC $OMP -g -foffload-lto main.o a.o blto.o -o p
  mv p lto$i
done
cmp elf1 elf2
cmp lto1 lto2
assert_stdout "1 11 22" ./lto1
