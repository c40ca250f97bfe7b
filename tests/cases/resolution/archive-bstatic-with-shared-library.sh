# With -Bstatic and both libk.so and libk.a present, device code comes from libk.a, as host code does.
print_kernel_source a 11 >a.c
print_main_source a >main.c
$CC $OMP -fPIC -c *.c
$AR rc libk.a a.o
$LINK_CC $OMP -shared a.o -o libk.so
$LINK_CC $OMP main.o -L. -Wl,-Bstatic -lk -Wl,-Bdynamic -o p
assert_stdout "1 11" ./p
