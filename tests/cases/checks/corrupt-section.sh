# A truncated or malformed .llvm.offloading section is rejected with a diagnostic that names the object.
print_kernel_source a 11 >a.c
print_main_source a >main.c
$CC $OMP -c *.c
$OBJCOPY --dump-section .llvm.offloading=good.bin a.o copy.o
write_patched_section() {
  cp good.bin $1.bin
  printf %b "$3" | dd of=$1.bin bs=1 seek=$2 conv=notrunc status=none
}
head -c 200 good.bin >cut.bin
write_patched_section magic 0 '\x00'
write_patched_section version 4 '\x63'
write_patched_section strings 48 '\xff\xff\xff\x7f'
write_patched_section length 64 '\xff\xff\xff\x7f'
exit_status=0
for variant in cut magic version strings length; do
  $OBJCOPY --update-section .llvm.offloading=$variant.bin a.o $variant.o
  (assert_fails_with $variant.o $LINK_CC $OMP main.o $variant.o -o p) || exit_status=1
done
exit $exit_status
