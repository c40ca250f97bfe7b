# With -gsplit-dwarf, the complete device debug information remains in the image.
use_gpu hip
echo 'KERNEL k(int *counter) { *counter = 1; }' >k.hip
$COMPILE -fPIC -O0 -g -gsplit-dwarf k.hip
for rdc_mode in auto on; do
  OFFLINK_RDC=$rdc_mode $LINK -g -gsplit-dwarf -shared k.o -o $rdc_mode.so
  assert_file_contains '"int *"' <(llvm-dwarfdump-22 --name=counter "$(offlink extract $rdc_mode.so -o .)")
done
assert_stdout '' find . -type d -name '*dwo'
