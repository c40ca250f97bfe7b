# Device code is linked even if the command line has no offload flags. The stock toolchain silently discards it.
echo 'KERNEL k() {} int main() { k<<<1, 1>>>(); }' >k.hip
use_gpu hip
$COMPILE k.hip
$LINK_CXX k.o runtime.o -o p
assert_stdout "launch k" grep launch <(./p)
assert_stdout k list_kernels p
