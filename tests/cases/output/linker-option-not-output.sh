# A single-dash linker option that begins with -o is passed to the host linker unchanged.
print_main_source >main.c
$CC $OMP -c *.c
$LINK_CC $OMP -fuse-ld=lld main.o -o p -Wl,-orphan-handling=place
[ ! -e rphan-handling=place ] || {
  echo "FAIL: the program was written to 'rphan-handling=place'"
  exit 1
}
assert_stdout 1 ./p
