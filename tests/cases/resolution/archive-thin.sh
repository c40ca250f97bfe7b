# Kernels link and run from a thin archive that is in a different directory from its members.
print_kernel_source a 11 >a.c
print_kernel_source b 22 >b.c
print_main_source a b >main.c
$CC $OMP -c *.c
mkdir lib
$AR rcT lib/libk.a a.o b.o
$LINK_CC $OMP main.o -Llib -lk -o p
assert_stdout "1 11 22" ./p
