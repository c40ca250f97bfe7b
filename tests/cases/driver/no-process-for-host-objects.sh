# Host-only objects and unused archive members are not compiled, and a warm link does not run the device linker.
print_main_source >main.c
print_kernel_source spare 2 >spare.c
$CC $OMP_LTO -c main.c spare.c
$AR rc lib.a spare.o
for n in $(seq 20); do
  echo "int host$n;" >host$n.c
done
$CC -c host*.c
count_linker_runs() { $LINK_CC $OMP_LTO -v "$@" -o p 2>&1 | grep -c '^ /usr/bin/ld'; }
assert_stdout 2 count_linker_runs main.o host*.o lib.a
assert_link_statistics "kernels=1 compiled=0 joined=0" $LINK_CC $OMP_LTO main.o host*.o lib.a -o p
assert_stdout 1 count_linker_runs main.o lib.a
