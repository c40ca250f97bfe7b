# A kernel can call functions in other objects and archive members, including ones with cyclic dependencies.
# Needs: sycl
use_sycl
print_sycl_kernel a 'first(14 * one)' 'SYCL_EXTERNAL int first(int);' >a.cpp
print_sycl_function 'int second(int);' 'int first(int x) { return second(x); }' 'int third(int x) { return 3 * x; }' >first.cpp
print_sycl_function 'int third(int);' 'int second(int x) { return third(x); }' >second.cpp
print_sycl_function 'int first(int x) { return x + 1; }' >simple.cpp
print_sycl_function '__attribute__((weak)) int first(int x) { return 0; }' >weak.cpp
print_sycl_kernel unused 'nowhere()' 'SYCL_EXTERNAL int nowhere();' >unused.cpp
$ICPX -fPIC -c ./*.cpp
compile_host_main a
ar rc libk.a unused.o second.o first.o
ar rcT libthin.a first.o second.o
echo a.o first.o second.o >objects

for inputs in "a.o first.o second.o" "a.o -L. -lk" "a.o -L . -l:libk.a" "a.o -Wl,libk.a" "a.o -Xlinker libthin.a" \
  "-Wl,@objects" "@objects"; do
  assert_link_statistics "units=1 kernels=1" $LINK main.o $inputs -o p
  assert_stdout 42 ./p
done
LIBRARY_PATH=$PWD $LINK main.o a.o -lk -o p
assert_stdout 42 ./p
$LINK main.o a.o weak.o simple.o -o p
assert_stdout 15 ./p
OFFLINK_RDC=on $LINK main.o a.o libk.a -o p
assert_stdout 42 ./p

ld -r a.o first.o second.o -o partial.o
$LINK main.o partial.o -o p
assert_stdout 42 ./p
$LINK -r a.o libk.a -nostdlib -o prelinked.o
assert_link_statistics "units=0" $LINK main.o prelinked.o -o p
assert_stdout 42 ./p
$LINK -shared a.o libk.a -o liba.so
$CC main.o ./liba.so -o p
assert_stdout 42 ./p
for linker in $LINKERS; do
  $LINK -fuse-ld=$linker -Wl,--gc-sections main.o a.o libk.a -o p
  assert_stdout 42 ./p
done

assert_fails_with 'forbids references across objects: device symbol `first(int)`' $LINK -fno-sycl-rdc main.o a.o simple.o -o p
assert_file_contains '>>> referenced by a.o' err
assert_file_contains '>>> defined in simple.o' err
[ ! -e p ]
$CXX -x c++ -c - -o host.o <<<'int first(int x) { return x; }'
assert_fails_with 'undefined device symbol `first(int)`' $LINK main.o a.o host.o -o p
assert_file_contains 'referenced by a.o' err
assert_file_contains 'for the host only, in host.o' err
assert_fails_with 'duplicate device symbol `first(int)`' $LINK main.o a.o simple.o first.o second.o -o p
assert_file_contains '>>> defined in first.o' err
assert_fails_with 'a.o has SYCL device code, which this command line does not link' $LINK_CXX main.o a.o simple.o -o p
