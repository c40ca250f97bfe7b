# The runtime receives the same calls as after a stock link, for each language, driver and clang version.
# Needs: cuda
cat >k.cu <<'EOF'
__device__ int dv = 1;
__constant__ long cv = 2;
__device__ int twice(int);
KERNEL k(int *p) { *p = twice(dv) + cv; }
static __global__ void local(int *p) { *p = 2; }
int main() { k<<<1, 1>>>(nullptr); local<<<1, 1>>>(nullptr); }
EOF
echo '__device__ int twice(int v) { return 2 * v; }' >twice.cu
for version in 19 22; do
  for gpu in hip bundle cuda cuda-lto; do
    use_gpu $gpu $version
    $COMPILE k.cu twice.cu
    rm -f libtwice.a
    $AR rc libtwice.a twice.o
    $STOCK k.o libtwice.a -o stock
    $LINK k.o libtwice.a -o ours
    ./stock >stock.log
    ./ours >ours.log
    diff stock.log ours.log
    assert_file_contains "variable cv size=8 constant=1" ours.log
    assert_file_contains "launch k" ours.log
    assert_file_excludes 'WRONG\|UNREGISTERED' ours.log
    compare_kernels "absent=0" stock ours
  done
done
