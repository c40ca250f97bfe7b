# Every output has a .note.offlink ELF note that `strip` preserves, and an -r object with a newer note version is
# rejected.
print_main_source a >main.c
print_kernel_source a 11 >a.c
$CC $OMP -fPIC -c main.c a.c
for linker in $LINKERS; do
  $LINK_CC $OMP -fuse-ld=$linker -Wl,--gc-sections main.o a.o -o p
  strip p
  assert_stdout "1 11" ./p
  $OBJCOPY --dump-section .note.offlink=note p copy
  # Offset 12: the note name, version 1 and a table count of 1. Offset 36, after the id: kind OpenMP, layout 1 and an
  # entry count of 2. The triple follows.
  assert_stdout "6f 66 66 6c 69 6e 6b 00 01 00 00 00 01 00 00 00" xargs < <(od -An -tx1 -j12 -N16 note)
  assert_stdout "01 00 01 00 02 00 00 00" xargs < <(od -An -tx1 -j36 -N8 note)
  assert_file_contains x86_64-unknown-linux-gnu note
done
$LINK_CC $OMP -r a.o -o part.o
cp part.o future.o
note_offset=$(grep -abo OFFLofflink future.o | cut -d: -f1)
printf '\x02' | dd of=future.o bs=1 seek=$((note_offset + 12)) conv=notrunc status=none
assert_fails_with "future.o: unsupported offlink note version 2" $LINK_CC $OMP main.o future.o -o p
