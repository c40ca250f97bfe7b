# An object that nvcc did not compile may name any kernel or variable, so none is removed or folded.
# Needs: cuda
use_nvcc
{
  echo '__device__ int setting = 7, result, unused; static __device__ int hidden = 2; __constant__ int factor = 3;'
  echo '__global__ void launched_from_cxx() {}'
  print_nvcc_kernel reader '*p = setting * factor + hidden; result = 1;'
} >reader.cu
print_nvcc_kernel other >other.cu
echo 'void launched_from_cxx(); extern int setting; void *names[] = {(void *)launched_from_cxx, &setting};' >host.cpp
$COMPILE reader.cu other.cu
$CXX -c host.cpp
ar rc libhost.a host.o
for host_input in "" host.o libhost.a -lcudart_static; do
  "$NVCC" -arch=sm_90 -dlto -dlink reader.o other.o $host_input -o stock.o
  offlink "$NVCC" -arch=sm_90 -dlto -dlink reader.o other.o $host_input -o linked.o
  compare_kernels absent=0 stock.o linked.o
done
assert_link_statistics "kernels=3 dead=0 units=3" offlink "$NVCC" -arch=sm_90 -dlto -dlink reader.o other.o host.o -o linked.o

# Kernels that share a function's static variable are one group, whose names are longer than an argument may be.
echo 'inline __device__ void count() { static int total; atomicAdd(&total, 1); }' >>other.cu
name=$(printf 'long_name_%.0s' {1..60})
for index in {1..300}; do echo "__global__ void $name$index() { count(); }"; done >>other.cu
$COMPILE other.cu
assert_link_statistics "kernels=303 units=1" offlink "$NVCC" -arch=sm_90 -dlto -dlink reader.o other.o host.o -o linked.o
assert_file_contains 'too long for a command line' <(offlink explain linked.o)
