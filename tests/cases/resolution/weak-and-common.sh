# Host and device select the same weak definition, in load order, and merge common symbols.
for n in 1 2; do
  {
    echo "__attribute__((weak)) int pick(void) { return $n; }" | print_declare_target
    echo "int anchor$n(void) { return 0; }"
  } >weak$n.c
done
echo 'int pick(void) { return 3; }' | print_declare_target >strong.c
{
  echo 'int pick(void), counter;' | print_declare_target
  print_kernel_source a 'pick() * 10 + ++counter'
} >a.c
{
  echo 'int counter;' | print_declare_target
  print_kernel_source b '++counter'
} >b.c
print_main_source anchor2 pick a b >main.c
echo 'int anchor1(void); int late(void) { return anchor1(); }' >late.c
for lto_flag in "" -foffload-lto; do
  $CC $OMP $lto_flag -O1 -fcommon -c *.c
  rm -f *.a
  $AR rc lib1.a weak1.o
  $AR rc lib2.a weak2.o
  for linker in $LINKERS; do
    $LINK_CC $OMP $lto_flag -fuse-ld=$linker main.o a.o b.o weak2.o weak1.o -o p
    assert_stdout "1 0 2 21 2" ./p
    $LINK_CC $OMP $lto_flag -fuse-ld=$linker main.o a.o b.o weak2.o strong.o -o p
    assert_stdout "1 0 3 31 2" ./p
    $LINK_CC $OMP $lto_flag -fuse-ld=$linker -Wl,--start-group lib1.a lib2.a main.o late.o a.o b.o -Wl,--end-group -o p
    read -r _ _ host_value device_value _ <<<"$(./p)"
    [ "${host_value}1" = "$device_value" ] || fail_test "$linker: host result $host_value does not match device result $device_value"
  done
done
