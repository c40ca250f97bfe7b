# OFFLINK_RDC=off compiles each object separately and rejects cross-object references. OFFLINK_RDC=on uses whole-program
# LTO.
{
  echo 'int value(void);' | print_declare_target
  print_kernel_source a 'value()'
} >a.c
echo 'int value(void) { return 11; }' | print_declare_target >value.c
{
  print_kernel_source b 22
  print_kernel_source c 33
} >b.c
for lto_flag in "" -foffload-lto; do
  print_main_source a >main.c
  $CC $OMP $lto_flag -c *.c
  OFFLINK_RDC=on assert_link_statistics units=0 $LINK_CC $OMP $lto_flag main.o a.o value.o -o p
  assert_stdout "1 11" ./p
  OFFLINK_RDC=off assert_fails_with "forbids references across objects: device symbol \`value\`" $LINK_CC $OMP $lto_flag main.o a.o value.o -o p
  assert_file_contains ">>> defined in value.o" err
done
print_main_source b c >main.c
$CC $OMP -foffload-lto -c main.c
OFFLINK_RDC=off assert_link_statistics units=2 $LINK_CC $OMP main.o b.o -o p
assert_stdout "1 22 33" ./p
OFFLINK_LIBLLVM=0 assert_link_statistics units=2 $LINK_CC $OMP main.o b.o -o p
assert_stdout "1 22 33" ./p
assert_link_statistics units=3 $LINK_CC $OMP main.o b.o -o p
assert_stdout "1 22 33" ./p
OFFLINK_RDC=maybe assert_fails_with "OFFLINK_RDC is \`maybe\`, and must be auto, off or on" $LINK_CC $OMP main.o b.o -o p
