# A clang CUDA program calls the device code of an archive that nvcc -rdc=true built, and registers its variables.
# Needs: cuda cuda13
cat >main.cu <<'EOF'
__device__ int vendor_rank();
void *vendor_init();
__device__ int offset() { return 4; }
KERNEL ask(int *p) { *p = vendor_rank(); }
int main() { vendor_init(); ask<<<1, 1>>>(nullptr); }
EOF
cat >vendor.cu <<'EOF'
__device__ int helper();
__device__ int offset();
__device__ int vendor_state = 3;
__device__ int vendor_rank() { return vendor_state + helper() + offset(); }
void *vendor_init() { return &vendor_state; }
EOF
echo '__device__ int helper() { return 1; }' >helper.cu
echo '__device__ int unused_state;' >unused.cu
create_archive() {
  rm -f libvendor.a
  "$CUDA_PATH/bin/nvcc" -rdc=true "$@" -c vendor.cu helper.cu unused.cu
  ar rc libvendor.a vendor.o helper.o unused.o
}
assert_vendor_code_links() {
  for mode in cuda cuda-lto; do
    use_gpu $mode 22 "$1"
    $COMPILE main.cu
    $LINK main.o -L. -lvendor -o p
    ./p >calls
    assert_file_contains 'launch ask' calls
    assert_file_contains 'variable vendor_state size=4' calls
    assert_file_excludes 'WRONG\|unused_state' calls
    assert_stdout end tail -1 <(grep -v 'launch\|unregister' calls)
  done
}
# The cubin is for an earlier architecture, and then there is only PTX for that of the program.
create_archive -arch=sm_80
assert_vendor_code_links sm_86
assert_vendor_code_links sm_90

# Linking nvcc's own image again would duplicate its variables.
sed -i 's/ + offset()//' vendor.cu
create_archive -arch=sm_90
nvcc -arch=sm_90 -dlink vendor.o helper.o -o linked.o
assert_fails_with 'undefined device symbol `vendor_rank()`' $LINK main.o linked.o -L. -lvendor -o p
assert_file_contains 'is already linked' err
# Without device code of clang's, it is an ordinary host link.
echo 'int main(void) {}' | $CC -x c -c - -o host.o
$LINK_CXX host.o linked.o vendor.o helper.o runtime.o -o p

CUDA_PATH=$TOOLCHAINS/cuda13
create_archive -arch=sm_90
assert_vendor_code_links sm_90
