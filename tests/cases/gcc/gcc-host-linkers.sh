# GCC's offload tables are complete and ordered with each host linker, and with --gc-sections, --icf, -s and -flto.
. "$SUPPORT/gcc.sh"
print_target_region alpha >a.c
print_target_region beta >b.c
{
  print_declare_target <<<'int value = 7;'
  print_update_source gamma_ value
  echo 'int unused(void) { return 5; }'
} >c.c
print_host_main_source beta gamma_ alpha >main.c
gcc $GOMP -ffunction-sections -fdata-sections -c a.c b.c c.c main.c
ar rc libk.a c.o a.o
expected_trace="beta value=7 gamma_ alpha"
for linker in $LINKERS; do
  link_command="offlink gcc $NVPTX -B/usr/lib/llvm-22/bin -fuse-ld=$linker"
  assert_link_statistics "host-links=1" $link_command main.o b.o libk.a -o p
  assert_stdout "$expected_trace" print_trace ./p
  $link_command -Wl,--gc-sections -s main.o b.o libk.a -o p
  assert_stdout "$expected_trace" print_trace ./p
  assert_file_excludes _omp_fn.0 <(readelf -sW p)
  [ $linker = bfd ] || $link_command -Wl,--icf=all main.o b.o libk.a -o p
  assert_stdout "$expected_trace" print_trace ./p
done
offlink gcc $NVPTX -Wl,--gc-sections main.o b.o libk.a -o p
assert_file_excludes unused <(nm p)

gcc $GOMP -flto -c a.c -o a.lto.o
gcc $GOMP -flto -c c.c -o c.lto.o
gcc-ar rc liblto.a c.lto.o
for linker in bfd gold mold; do
  for inputs in "a.lto.o b.o c.lto.o" "b.o a.lto.o c.o" "a.o liblto.a b.o"; do
    offlink gcc $NVPTX -flto -fuse-ld=$linker main.o $inputs -o p
    assert_stdout "$expected_trace" print_trace ./p
  done
done

# A linker script that reorders table entries causes a second host link. One that discards entries is an error.
echo 'SECTIONS { .gnu.offload_funcs : { *registration.o(.gnu.offload_funcs) b.o(.gnu.offload_funcs) *(.gnu.offload_funcs) } }
  INSERT AFTER .data;' >order.ld
assert_link_statistics "host-links=2" offlink gcc $NVPTX -T order.ld main.o a.o c.o b.o -o p
assert_stdout "$expected_trace" print_trace ./p
echo 'SECTIONS { /DISCARD/ : { b.o(.gnu.offload_funcs) } } INSERT AFTER .data;' >drop.ld
assert_fails_with "the entries of b.o are missing" offlink gcc $NVPTX -T drop.ld main.o a.o c.o b.o -o p
[ ! -e p ]
