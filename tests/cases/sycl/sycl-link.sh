# -fsycl-link goes through the cache under both drivers, and any compiler then links its object without a message.
# Needs: sycl
use_sycl
print_sycl_kernel a 'triple(14 * one)' 'SYCL_EXTERNAL int triple(int);' >a.cpp
print_sycl_kernel b '6 + one' >b.cpp
print_sycl_function 'int triple(int x) { return 3 * x; }' >triple.cpp
$ICPX -fPIC -c a.cpp b.cpp triple.cpp
ar rc libtriple.a triple.o
compile_host_main a b
assert_program_runs() {
  for compiler in g++ "$CXX"; do
    offlink $compiler main.o a.o b.o libtriple.a "$1" -L"$SYCL/lib" -lsycl -o p
    assert_stdout '42 7' ./p
  done
  rm "$1"
}
assert_link_statistics "kernels=2 compiled=2" $LINK -fsycl-link a.o b.o triple.o -o device.o
assert_link_statistics "kernels=2 compiled=0" $LINK -fsycl-link a.o b.o triple.o -o device.o
offlink g++ -shared a.o b.o triple.o device.o -L"$SYCL/lib" -lsycl -o libab.so
$CC main.o ./libab.so -o p
assert_stdout '42 7' ./p
assert_program_runs device.o
for link_command in "$LINK --offload-compress" "$LINK --offload-new-driver" "$ICPX --offload-new-driver -B$(offlink shim-dir)"; do
  assert_link_statistics kernels=2 $link_command -fsycl-link a.o b.o libtriple.a -o device.o
  assert_program_runs device.o
done
# With no -o, the output is a.o. A source is compiled only for the device.
mkdir output
(cd output && $LINK -fsycl-link -v ../{triple.cpp,a.o,b.o}) 2>log
assert_file_excludes fsycl-is-host log
assert_program_runs output/a.o

assert_fails_with 'undefined device symbol `triple(int)`' $LINK -fsycl-link a.o b.o -o device.o
[ ! -e device.o ]
$LINK -fsycl-link main.o -o device.o
ld -r device.o -o empty.o
assert_fails_with 'a.o has SYCL device code, which this command line does not link' offlink g++ main.o a.o b.o -o p
