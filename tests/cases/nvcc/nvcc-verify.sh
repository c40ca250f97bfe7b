# nvlink skips an object that has no code for the architecture. offlink and `check` report what the image then lacks.
# Needs: cuda
use_nvcc
echo '__global__ void present() {} int main() { present<<<1, 1>>>(); }' >main.cu
echo '__global__ void absent() {} void launch() { absent<<<1, 1>>>(); }' >other.cu
"$NVCC" -arch=sm_90 -dc main.cu other.cu
link="$NVCC -arch=sm_90 -cudart shared runtime.o main.o other.o"
$link -o stock
offlink $link -o p
assert_stdout "$(./stock)" ./p
offlink check stock p

$link -Xnvlink -kernels-used=present -o pruned
assert_check_reports 'absent()' pruned

"$NVCC" -gencode arch=compute_80,code=sm_80 -dc other.cu
assert_fails_with 'other.o: the host names `absent()`, which is not in the image for sm_90' \
  offlink "$NVCC" -arch=sm_90 -dlink main.o other.o -o linked.o
[ ! -e linked.o ]

# The errors of the stock link name the objects.
echo '__device__ int missing();' >caller.cu
print_nvcc_kernel caller '*p = missing();' >>caller.cu
print_nvcc_kernel second >second.cu
$COMPILE caller.cu second.cu
assert_fails_with missing $LINK -dlink caller.o second.o -o linked.o
head -c 3000 caller.o >truncated.o
assert_fails_with truncated.o $LINK -dlink truncated.o second.o -o linked.o

# Without relocatable code there is no device link to do.
"$NVCC" -arch=sm_90 -c main.cu
assert_stdout "" bash -c "offlink $NVCC -arch=sm_90 -cudart shared runtime.o main.o -o p 2>&1"
assert_file_contains 'launch _Z7presentv' <(./p)
