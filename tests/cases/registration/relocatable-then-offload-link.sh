# An object prelinked with -r can be an input to a later offload link.
print_kernel_source a 11 >a.c
print_kernel_source b 22 >b.c
print_main_source a b >main.c
$CC $OMP -c *.c
$LINK_CC $OMP -r a.o b.o -o part.o
$LINK_CC $OMP main.o part.o -o p
assert_stdout "1 11 22" ./p
