# A shared library and an -r object each register their kernels independently of the main program.
# Needs: cuda
echo 'KERNEL inner() {} void run() { inner<<<1, 1>>>(); }' >lib.cu
echo 'KERNEL outer() {} void run(); int main() { outer<<<1, 1>>>(); run(); }' >main.cu
for gpu in hip bundle cuda-lto; do
  use_gpu $gpu
  $COMPILE -fPIC lib.cu main.cu
  ${LINK% *} -shared lib.o -o libk.so
  ${LINK% *} -r lib.o -o part.o
  for library in "-L. -lk -Wl,-rpath,$PWD" part.o; do
    $LINK main.o $library -o p
    ./p >log
    assert_stdout $'launch outer\nlaunch inner' grep launch log
    assert_stdout 2 grep -c unregister log
  done
done
