# Nested response files support paths that contain spaces, commas and non-ASCII characters.
print_kernel_source a 11 >a.c
print_kernel_source b 22 >b.c
print_main_source a b >main.c
mkdir "dé jà,vu"
$CC $OMP -c main.c
$CC $OMP -c a.c -o "dé jà,vu/核 a.o"
$CC $OMP -c b.c
$AR rc "dé jà,vu/lib b.a" b.o
printf '"dé jà,vu/核 a.o"\n@inner.rsp\n' >outer.rsp
printf '"dé jà,vu/lib b.a"\n' >inner.rsp
$LINK_CC $OMP main.o -Wl,@outer.rsp -o "dé jà,vu/my prog"
assert_stdout "1 11 22" "dé jà,vu/my prog"
