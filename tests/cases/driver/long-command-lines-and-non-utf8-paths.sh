# A command line that exceeds the exec limit is passed in a response file, and paths need not be valid UTF-8.
print_main_source a >main.c
print_kernel_source a 11 >a.c
echo >empty.c
non_utf8_directory=$'caf\xe9 (1)\n$x'
mkdir "$non_utf8_directory"
$CC $OMP_LTO -c main.c a.c
$CC -c empty.c
$AR rc "$non_utf8_directory/lib(k).a" a.o
for _ in $(seq 3000); do
  printf -- '-L%s/%0900d\n' "$PWD" 0
done >long.rsp
$LINK_CC $OMP_LTO main.o "$non_utf8_directory/lib(k).a" -o "$non_utf8_directory/p" >out
assert_stdout "1 11" "$non_utf8_directory/p"
$LINK_CC $OMP_LTO @long.rsp main.o a.o -o p
assert_stdout "1 11" ./p
$CC -B"$(offlink shim-dir)" $OMP_LTO @long.rsp main.o a.o -o p
assert_stdout "1 11" ./p
