# A -dlto link is divided into groups that give the stock link's kernels and registrations. An edit compiles its file's groups.
# Needs: cuda cuda13
for name in first second third; do print_nvcc_kernel $name >$name.cu; done
echo '__global__ void unused_kernel() {}' >>first.cu
echo 'void launch_first(), launch_second(); int main() { launch_first(); launch_second(); }' >main.cu
for toolchain in cuda13 cuda; do
  use_nvcc $toolchain
  # A compile command has no message.
  assert_stdout "" bash -c "offlink $COMPILE first.cu second.cu third.cu main.cu 2>&1"
  # nvlink takes the member that nothing refers to.
  rm -f libkernels.a
  ar rc libkernels.a second.o third.o
  inputs="main.o first.o -L. -lkernels"
  $STOCK $inputs -o stock
  assert_link_statistics "kernels=4 dead=0 units=4 compiled=4" $LINK $inputs -o p
  compare_kernels "identical=4 different=0 absent=0" stock p
  assert_stdout "$(./stock)" ./p
  assert_file_contains 'launch second' <(./p)
  offlink check --arch sm_90 p
done
assert_link_statistics "compiled=0 joined=0" $LINK $inputs -o p

sed -i 's/+= 1/+= 2/' first.cu
$COMPILE first.cu
assert_link_statistics "units=4 compiled=2" $LINK $inputs -o p
assert_file_contains first.o <(offlink explain p)
assert_diff_reports '1 changed' stock p

# The device link alone, with its inputs in a file. Each of them says what it names, so the unused kernel is removed.
echo main.o first.o libkernels.a >inputs
assert_link_statistics "kernels=3 dead=1" offlink "$NVCC" -arch=sm_90 -dlto -dlink --options-file inputs -o linked.o
$CXX main.o first.o linked.o libkernels.a runtime.o -o separate
assert_stdout "$(./p)" ./separate
assert_file_contains '3 identical, 0 changed, 0 added, 1 removed' <(offlink diff p separate)

# A shared library for two architectures, and then sources on the link command.
options="-gencode arch=compute_80,code=lto_80 -gencode arch=compute_90,code=lto_90 -Xcompiler -fPIC"
$NVCC $options -include "$SUPPORT/../gpu/nvidia/nvcc/padding.h" -dc first.cu second.cu
options="-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90 -dlto -Xcompiler -fPIC -cudart shared -shared --threads 2"
$NVCC $options first.o second.o -o libstock.so
assert_link_statistics "images=2 units=4" offlink "$NVCC" $options first.o second.o -o libsplit.so
compare_kernels "identical=4 different=0" libstock.so libsplit.so
assert_link_statistics kernels=3 $LINK -rdc=true -include "$SUPPORT/../gpu/nvidia/nvcc/padding.h" main.cu first.cu second.cu -o direct
assert_file_contains 'launch second' <(./direct)
assert_stdout "" ls -A "$TMPDIR"
offlink doctor "$NVCC" | grep -- '-dlto  *yes'

# A kernel whose shared memory is all dynamic keeps the bytes that sm_90 reserves before it.
print_nvcc_kernel second 'extern __shared__ int s[]; s[threadIdx.x] = *p; __syncthreads(); *p = s[1];' >second.cu
$COMPILE first.cu second.cu
assert_link_statistics dead=0 $LINK main.o first.o second.o -o p
[ "$(get_statistic units)" -gt 1 ]
assert_stdout 1024 jq '.files[].images[].kernels[] | select(.name == "second") | .shared_memory // empty' <(offlink inspect --json p)
