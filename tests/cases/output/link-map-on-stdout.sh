# The link map that -Wl,-M prints lists the extracted archive members, and map files contain no temporary path.
cat >a.c <<'EOF'
int a_function_with_a_long_name(void);
int main(void) {
  int r = 0;
#pragma omp target map(from : r)
  r = 0;
  return r + a_function_with_a_long_name();
}
EOF
echo 'int a_function_with_a_long_name(void) { return 0; }' >a_member_with_a_long_name.c
$CC -c a_member_with_a_long_name.c
$AR rcs libmembers.a a_member_with_a_long_name.o
$CC $OMP_LTO -c a.c
$LINK_CC $OMP_LTO -fuse-ld=bfd a.o libmembers.a -Wl,-M -o p >map
sed -n '1,/^Discarded\|^Memory/p' map | grep -q '^libmembers.a(a_member' || fail_test "the member is not listed: $(head -4 map)"
$LINK_CC $OMP_LTO -fuse-ld=bfd a.o libmembers.a -Wl,-Map=p.map -o p
grep -q '^OUTPUT(p ' p.map || fail_test "$(grep ^OUTPUT p.map)"

mkdir maps
for linker in $LINKERS; do
  $LINK_CC $OMP_LTO -fuse-ld=$linker a.o libmembers.a -Wl,-M -o p >printed.map
  $LINK_CC $OMP_LTO -fuse-ld=$linker a.o libmembers.a -Wl,-Map,maps/$linker.map,--dependency-file=p.d -o p
  assert_file_contains a_member_with_a_long_name printed.map
  assert_file_excludes "\.offlink-\|$TMPDIR" <(cat printed.map maps/$linker.map p.d)
done
$LINK_CC $OMP_LTO -fuse-ld=bfd a.o libmembers.a -Wl,-Map=maps -o p
assert_file_contains 'OUTPUT(p ' maps/p.map
$LINK_CC $OMP_LTO -fuse-ld=bfd a.o libmembers.a -Wl,-Map=%.layout -o p
assert_file_contains 'OUTPUT(p ' p.layout

# The user's --trace output contains nothing from the --trace-symbol options that offlink adds.
$LINK_CC $OMP_LTO -fuse-ld=mold a.o libmembers.a -Wl,--trace -o p >trace
assert_file_excludes trace-symbol trace
