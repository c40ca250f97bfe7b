# A missing entry table, an unsupported table version and a malformed table each produce a distinct diagnostic.
print_main_source a >main.c
print_kernel_source a 11 >a.c
$CC $OMP -c main.c a.c
# write_patched_object OUTPUT SECTION OFFSET BYTE: copies a.o to OUTPUT, and writes BYTE at OFFSET in SECTION.
write_patched_object() {
  local section_offset
  section_offset=$(readelf -SW a.o | sed 's/.*] //' | awk -v name=$2 '$1 == name { print $4 }')
  cp a.o $1
  printf '%b' "$4" | dd of=$1 bs=1 seek=$((0x$section_offset + $3)) conv=notrunc status=none
}

$OBJCOPY --remove-section llvm_offload_entries a.o none.o
assert_fails_with "none.o: its entry table is missing" $LINK_CC $OMP main.o none.o -o p
$OBJCOPY --remove-section .llvm.offloading a.o hollow.o
assert_fails_with "hollow.o: its device code is missing" $LINK_CC $OMP main.o hollow.o -o p

write_patched_object future.o llvm_offload_entries 8 '\x07'
assert_fails_with "future.o: unsupported offload entry table version 7, expected 0 or 1; upgrade offlink" \
  $LINK_CC $OMP main.o future.o -o p
write_patched_object container.o .llvm.offloading 4 '\x09'
assert_fails_with "container.o: unsupported offload container version 9" $LINK_CC $OMP main.o container.o -o p

write_patched_object malformed.o llvm_offload_entries 0 '\xff'
$AR rc lib.a malformed.o
assert_fails_with "lib.a(malformed.o): malformed offload entry table at offset 0x0 of llvm_offload_entries" \
  $LINK_CC $OMP main.o lib.a -o p
[ ! -e p ]
# A malformed archive member is ignored if the link does not extract it.
$LINK_CC $OMP main.o a.o lib.a -o p
assert_stdout "1 11" ./p
