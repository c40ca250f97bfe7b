# The diagnostic for an undefined device symbol names the caller, the caller's file and the likely cause.
# Needs: cuda
echo '__device__ int helper(int); KERNEL k(int *p) { *p = helper(1); } void run() { k<<<1, 1>>>(nullptr); }' >caller.cu
echo 'void run(); int main() { run(); }' >main.cpp
echo 'int helper(int v) { return v; }' >host.cpp
$CXX -fPIC -c main.cpp host.cpp
$CXX -shared host.o -o libk.so
for gpu in hip bundle cuda cuda-lto; do
  use_gpu $gpu
  $COMPILE caller.cu
  rm -f lib.a
  $AR rc lib.a caller.o
  assert_fails_with "undefined device symbol \`helper(int)\` for" $LINK main.o lib.a -o p
  assert_file_contains "referenced by \`k\` in lib.a(caller.o)" err
  assert_file_contains "nothing in the link defines it" err
  assert_fails_with "it is defined for the host only, in host.o" $LINK main.o lib.a host.o -o p
  assert_fails_with "it is defined in ./libk.so, and device code cannot cross shared libraries" $LINK main.o lib.a -L. -lk -o p
done
echo '__device__ int helper(int v) { return v; }' >other.cu
use_gpu hip 22 gfx1030
$COMPILE other.cu
$AR rc libother.a other.o
use_gpu hip
$COMPILE caller.cu
assert_fails_with "it is defined in libother.a(other.o), but only for gfx1030" $LINK main.o caller.o libother.a -o p
