# Options of the compile commands reach every group. What cannot be split is one cached unit.
# Needs: cuda
use_nvcc
print_nvcc_kernel light >light.cu
print_nvcc_kernel heavy 'int v[60]; for (int i = 0; i < 60; i++) v[i] = p[i * i]; __syncthreads(); for (int i = 0; i < 60; i++) p[i] = v[i] * v[59 - i];' >heavy.cu
echo 'int main() {}' >main.cu
$COMPILE main.cu light.cu
# link_both "NAME=VALUE..." ARGUMENT...
link_both() {
  $STOCK main.o light.o heavy.o "${@:2}" -o stock
  assert_link_statistics "$1" $LINK main.o light.o heavy.o "${@:2}" -o p
}
$COMPILE heavy.cu
link_both units=2
compare_kernels identical=2 stock p
mv p unlimited
link_both units=2 -maxrregcount=32
compare_kernels identical=2 stock p
assert_diff_reports '1 changed' unlimited p

# The stock link applies these to all objects if one has them.
$COMPILE -maxrregcount=32 -lineinfo heavy.cu
link_both units=2
compare_kernels identical=2 stock p
offlink extract p -o images >/dev/null
assert_file_contains heavy.cu images/*.cubin

# assert_one_cached_unit REASON ARGUMENT...
assert_one_cached_unit() {
  link_both "units=1 compiled=1" "${@:2}"
  assert_file_contains "$1" <(offlink explain p)
  assert_file_contains '2 identical, 0 changed' <(offlink diff stock p)
  assert_link_statistics compiled=0 $LINK main.o light.o heavy.o "${@:2}" -o p
}
assert_one_cached_unit '-Xnvvm' -Xnvlink -Xnvvm=-opt=2
${COMPILE/-dlto/} heavy.cu
assert_one_cached_unit 'heavy.o has no LTO IR'
${COMPILE/-dlto/} -G main.cu light.cu heavy.cu
STOCK=${STOCK/-dlto/} LINK=${LINK/-dlto/}
assert_one_cached_unit 'the link has no -dlto' -G

$COMPILE light.cu heavy.cu
for count in 1 0; do
  assert_link_statistics compiled=$count offlink "$NVCC" -arch=sm_90 -dlto -dlink -cubin -Xnvlink -r light.o heavy.o -o relocatable.cubin
done
"$NVCC" -arch=sm_90 -dlto -dlink -cubin -Xnvlink -r light.o heavy.o -o stock.cubin
assert_file_contains '2 identical, 0 changed' <(offlink diff stock.cubin relocatable.cubin)
