# The registration object preserves the non-executable stack and CET, and needs no text relocation.
print_kernel_source a 11 >a.c
$CC $OMP_LTO -fPIC -fcf-protection -c a.c
for linker in $LINKERS; do
  $LINK_CC $OMP_LTO -fuse-ld=$linker -shared -nostdlib -Wl,-z,text a.o -o libk.so
  readelf -lnW libk.so >headers
  grep -q 'GNU_STACK.* RW ' headers
  assert_file_contains "IBT, SHSTK" headers
done
