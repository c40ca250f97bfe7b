# offlink's peak memory does not grow with the total size of its input objects, on the command line or in an archive.
# Needs: sycl
use_sycl
print_sycl_kernel work one >work.cpp
$ICPX -c work.cpp
compile_host_main work
# Each copy of names.o contains 2 MB of symbol names.
for n in {1..200}; do
  printf '.weak n%d_%010000d\nn%d_%010000d: .byte 0\n' "$n" 0 "$n" 0
done >names.s
$CC -c -Wa,--noexecstack names.s
for n in {1..60}; do
  cp names.o "copy$n.o"
done
$AR rcS libcopies.a copy*.o
# shellcheck disable=SC2016
printf '#!/bin/bash\n%s\n' 'awk "/VmHWM/ { print \$2 }" /proc/$PPID/status >peak; exec ld "$@"' >measuring-ld
chmod +x measuring-ld
measure_peak_memory() {
  OFFLINK_JOBS=2 $LINK --ld-path="$PWD/measuring-ld" main.o work.o "$@" -o p
  assert_stdout 1 ./p
  cat peak
}
baseline_kb=$(measure_peak_memory copy1.o)
for inputs in "$(echo copy*.o)" '-Wl,--whole-archive libcopies.a -Wl,--no-whole-archive'; do
  peak_kb=$(measure_peak_memory $inputs)
  [ $((peak_kb - baseline_kb)) -lt 30000 ] || fail_test "peak memory increased from $baseline_kb kB to $peak_kb kB"
done
