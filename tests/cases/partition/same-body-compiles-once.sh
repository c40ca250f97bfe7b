# Kernels that differ only in their name, or in the variable that they reference, are compiled once.
# Needs: cuda
{
  for n in $(seq 6); do
    echo "__device__ int v$n; KERNEL k$n(int *p) { __shared__ int s[9]; s[*p] = v$n; BARRIER(); *p = s[1]; }"
  done
  echo 'int main() {'
  for n in $(seq 6); do
    echo "k$n<<<1, 1>>>(nullptr);"
  done
  echo '}'
} >k.cu
for configuration in "hip 22 gfx90a" "cuda-lto 22 sm_80" "cuda-lto 22 sm_120"; do
  use_gpu $configuration
  $COMPILE k.cu
  $STOCK k.o -o stock
  # Two units are compiled: one for the kernels, and one for the variables.
  assert_link_statistics "kernels=6 compiled=2" $LINK k.o -o p
  compare_kernels "identical=6" stock p
done
for n in 1 2 3; do
  {
    echo "int v$n = $n;" | print_declare_target
    print_kernel_source f$n v$n
  } >f$n.c
done
print_main_source f1 f2 f3 >main.c
$CC $OMP_LTO -c *.c
assert_link_statistics "kernels=4 compiled=5" $LINK_CC $OMP_LTO main.o f?.o -o p
assert_stdout "1 1 2 3" ./p
