# With each host linker, device code comes from the members that the host link extracts, and one host link is
# sufficient.
print_main_source a >main.c
for value in 11 12; do
  print_kernel_source a $value >a$value.c
done
{
  echo 'int absent(void);' | print_declare_target
  print_kernel_source spare 'absent()'
} >spare.c
{
  print_kernel_source early 33
  echo '__attribute__((constructor)) static void run(void) { printf("%d ", early()); }'
} >early.c
$CC $OMP_LTO -fPIC -c *.c
mkdir -p one two root/lib
$AR rc one/libk.a a11.o spare.o
$AR rc two/libk.a a12.o
$AR rc root/lib/librooted.a a12.o
$AR rc libearly.a early.o
$AR rcT libthin.a spare.o a12.o
cp a11.o one/same.o
cp spare.o two/same.o
$AR qc libsame.a two/same.o one/same.o
printf '/* saved on Windows */\r\n\r\nSEARCH_DIR(two)\r\nGROUP (\t-lk )\r\n' >script.ld
printf '\r\n\t-Ltwo\r\n\r\n-lk\t\r\n' >crlf.rsp

for linker in $LINKERS; do
  assert_linked_program_prints() {
    local expected_output=$1
    shift
    assert_link_statistics host-links=1 $LINK_CC $OMP_LTO -fuse-ld=$linker main.o "$@" -o p
    assert_stdout "$expected_output" ./p
  }
  assert_linked_program_prints "1 11" -Lone -Ltwo -lk
  assert_linked_program_prints "1 12" two/libk.a one/libk.a two/libk.a
  assert_linked_program_prints "1 12" libthin.a
  assert_linked_program_prints "1 11" libsame.a
  assert_linked_program_prints "1 12" -Wl,@crlf.rsp
  assert_linked_program_prints "1 11" one/libk.a libearly.a
  assert_linked_program_prints "33 1 11" -u early libearly.a one/libk.a
  assert_linked_program_prints "33 1 11" -Wl,--push-state,--whole-archive libearly.a -Wl,--pop-state one/libk.a
  [ $linker = bfd ] || assert_linked_program_prints "1 11" -Wl,--start-lib spare.o a11.o a12.o -Wl,--end-lib
  [ $linker = gold ] || [ $linker = mold ] || assert_linked_program_prints "1 12" script.ld
done
assert_link_statistics host-links=1 $LINK_CC $OMP_LTO -fuse-ld=lld main.o -Wl,--sysroot=root,-L=/lib -lrooted -o p
assert_stdout "1 12" ./p
