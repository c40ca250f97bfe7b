# For a shared library with a version script and no soname, the base version is the output name, not a temporary name.
cat >a.c <<'EOF'
int f(void) {
  int r = 0;
#pragma omp target map(from : r)
  r = 1;
  return r;
}
EOF
echo 'V1 { global: f; local: *; };' >versions
$CC $OMP_LTO -fPIC -c a.c
for linker in bfd mold lld gold; do
  $LINK_CC $OMP_LTO -fuse-ld=$linker -shared a.o -Wl,--version-script=versions -o liba.so
  readelf -V liba.so | grep BASE | grep -q 'Name: liba.so$' || fail_test "$linker: $(readelf -V liba.so | grep BASE)"
done
