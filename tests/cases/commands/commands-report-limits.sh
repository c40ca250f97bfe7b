# Each command says what it could not do or find, and does not report a success or an absence in its place.
# Needs: cuda
assert_file_contains 'nothing to check' <(offlink check /bin/ls)
echo 'KERNEL k(int *p) { *p = 1; } int main() { k<<<1, 1>>>(nullptr); }' >k.cpp
use_compile hip
$COMPILE k.cpp
$STOCK k.o -s -o stripped
assert_file_contains 'nothing to check' <(offlink check stripped)
use_compile cuda --cuda-include-ptx=all
$COMPILE k.cpp
$STOCK k.o -o program
assert_file_contains 'sm_100 relies on PTX JIT' <(offlink check --arch sm_100 program)
assert_file_excludes JIT <(offlink check --arch sm_90 program)

assert_file_contains 'no image matches; it has CUDA for compute_90, CUDA for sm_90' <(offlink inspect --arch sm_80 program)
mkdir -p package/lib
cp program stripped k.cpp /bin/ls package/lib
python3 -m zipfile -c package.whl package
for path in package package.whl; do
  assert_stdout 'compute_90 gfx90a sm_90' jq -r '[.files[].images[].architecture] | sort | join(" ")' <(offlink inspect --json $path)
done
head -c 300 package.whl >truncated.whl
assert_fails_with 'truncated.whl: malformed wheel' offlink inspect truncated.whl

offlink doctor missing-compiler $CC >report
assert_file_contains 'cannot run missing-compiler' report
assert_file_contains 'OpenMP on the CPU device' report

print_main_source a >main.c
print_kernel_source a 2 >>main.c
$LINK_CC $OMP_LTO main.c -o before
sed -i '1i /* a comment */' main.c
$LINK_CC $OMP_LTO main.c -o after
assert_stdout '2 identical, 0 changed, 0 added, 0 removed' offlink diff before after

use_gpu bundle
echo 'KERNEL dead(int *p) { *p = 2; }' >>k.cpp
$COMPILE k.cpp
$LINK -Xoffload-linker -mllvm=-pass-remarks-analysis=kernel-resource-usage k.o -o program 2>remarks
assert_file_contains 'Function Name: k' remarks
assert_file_excludes dead remarks

printf '%s\n' '#include <stdlib.h>' 'int main(void) {' '#pragma omp target' 'abort(); }' >abort.c
offlink gcc -fopenmp -fPIC -Wl,--offlink-cpu abort.c -o aborts
LD_LIBRARY_PATH='' assert_fails_with 'CPU device terminated' offlink run ./aborts
assert_file_excludes 'fill whole buffer' err
