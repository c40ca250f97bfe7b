# With a corrupt, full or unwritable cache, the link produces identical output and prints no diagnostic.
print_main_source a >main.c
print_kernel_source a 11 >a.c
$CC $OMP_LTO -c *.c
$LINK_CC $OMP_LTO main.o a.o -o good
assert_link_is_identical() {
  $LINK_CC $OMP_LTO main.o a.o -o p 2>err
  cmp good p
  assert_stdout "" cat err
}
assert_stdout 700 stat -c %a "$OFFLINK_CACHE_DIR"
find "$OFFLINK_CACHE_DIR" -type f -exec sh -c 'printf X | dd of="$1" bs=1 seek=40 conv=notrunc status=none' _ {} \;
assert_link_is_identical
find "$OFFLINK_CACHE_DIR" -type f -exec truncate -s 10 {} +
assert_link_is_identical
OFFLINK_CACHE_DIR=/proc/no/cache assert_link_is_identical
touch file
OFFLINK_CACHE_DIR=$PWD/file assert_link_is_identical
clear_cache
OFFLINK_CACHE_SIZE=1K assert_link_is_identical
[ "$(find "$OFFLINK_CACHE_DIR" -type f -exec cat {} + | wc -c)" -le 1000 ]
