# When the host linker extracts a member that offlink did not predict, offlink rebuilds the device code and relinks.
print_main_source a >main.c
print_kernel_source a 11 >a.c
{
  echo 'int shared = 5;'
  print_kernel_source b 22
  echo '__attribute__((constructor)) static void run(void) { printf("%d ", b()); }'
} >b.c
echo 'int shared; int *keep = &shared;' >common.c
echo '#pragma comment(lib, "k")' >dependent.c
$CC $OMP_LTO -c main.c a.c b.c
$CC -fcommon -c common.c dependent.c
$AR rc libb.a b.o
$AR rc libk.a a.o
# Only bfd extracts a member to resolve a common symbol.
assert_link_statistics host-links=2 $LINK_CC $OMP_LTO -fuse-ld=bfd main.o a.o common.o libb.a -o p
assert_stdout "22 1 11" ./p
assert_link_statistics host-links=1 $LINK_CC $OMP_LTO -fuse-ld=lld main.o a.o common.o libb.a -o p
assert_stdout "1 11" ./p
# Only lld loads a dependent library that an object names with `#pragma comment(lib)`.
assert_link_statistics host-links=2 $LINK_CC $OMP_LTO -fuse-ld=lld main.o dependent.o -L. -o p
assert_stdout "1 11" ./p

# Extracting a member without device code can make a kernel reachable.
echo 'int shared = 5, a(void), printf(const char *, ...);
__attribute__((constructor)) static void run(void) { printf("%d ", a()); }' >host.c
print_main_source >main.c
$CC -c host.c
$CC $OMP_LTO -c main.c
$AR rc libhost.a host.o
assert_link_statistics dead=0 $LINK_CC $OMP_LTO -fuse-ld=bfd main.o a.o common.o libhost.a -o p
assert_stdout "11 1" ./p
