# Kernels are linked from objects and archives that a linker script names with INPUT and GROUP.
print_kernel_source a 11 >a.c
print_kernel_source b 22 >b.c
print_main_source a b >main.c
$CC $OMP -c *.c
$AR rc libreal.a b.o
echo 'INPUT(a.o)' >objs.ld
echo 'GROUP(libreal.a)' >libk.a
$LINK_CC $OMP main.o objs.ld -L. -lk -o p
assert_stdout "1 11 22" ./p
