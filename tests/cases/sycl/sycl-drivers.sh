# Objects from the old and the new offload driver link together, with either driver and through -B.
# Needs: sycl
use_sycl
new_driver_flag=--offload-new-driver
print_sycl_kernel a 'triple(14 * one)' 'SYCL_EXTERNAL int triple(int);' >a.cpp
print_sycl_kernel b 'std::exp(float(one)) * 10' '#include <cmath>' >b.cpp
print_sycl_function 'int triple(int x) { return 3 * x; }' >triple.cpp
$ICPX $new_driver_flag -c a.cpp
$ICPX -c b.cpp triple.cpp
compile_host_main a b
for link_command in "$LINK" "$LINK $new_driver_flag" "$ICPX $new_driver_flag -B$(offlink shim-dir)" "$LINK $new_driver_flag --offload-compress"; do
  assert_link_statistics "units=2" $link_command main.o a.o b.o triple.o -o p
  assert_stdout '42 27' ./p
done

# A command that both compiles and links.
for driver_flag in "" $new_driver_flag; do
  $LINK $driver_flag main.o a.cpp b.o triple.cpp -o p
  assert_stdout '42 27' ./p
done
assert_fails_with 'device symbol `triple(int)`' $LINK -fno-sycl-rdc main.o a.o b.o triple.cpp -o p
assert_file_contains '>>> defined in triple.cpp' err
$LINK -v
$LINK -c triple.cpp -o again.o
[ -s again.o ]

$LINK -flink-huge-device-code main.o a.o b.o triple.o -o p
assert_stdout '42 27' ./p
readelf -SW p | grep -A9 ' \.bss' >last
assert_file_contains sycl-spir64 last

# For a release with an unknown table layout, offlink runs that release's clang-offload-wrapper to write the tables.
copy_sycl_prefix later
for driver_flag in "" $new_driver_flag; do
  offlink later/bin/icpx -fsycl $driver_flag -v --offload-compress main.o a.o b.o triple.o -L"$SYCL/lib" -o p 2>log
  assert_file_contains clang-offload-wrapper log
  assert_stdout '42 27' ./p
done
