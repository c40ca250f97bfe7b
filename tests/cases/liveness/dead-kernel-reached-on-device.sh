# A kernel is retained when only device code takes its address.
echo 'KERNEL child() {} KERNEL parent(void **p) { *p = (void *)child; } int main() { parent<<<1, 1>>>(nullptr); }' >k.hip
use_gpu hip
$COMPILE k.hip
$LINK k.o -o p
assert_stdout "child parent" list_kernels p
