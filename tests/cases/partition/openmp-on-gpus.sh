# AMD and NVIDIA OpenMP kernels, each compiled with a private copy of the device runtime, use no more resources than in
# the stock link.
# Needs: cuda openmp19 rocm-device-libs
cat >k.cpp <<'EOF'
#pragma omp declare target
extern int offset;
int shift(int);
#pragma omp end declare target
void unused(int *p) {
#pragma omp target map(p[:1])
  p[0] = 1;
}
int main(int n, char **) {
  int p[64], sum = 0;
#pragma omp target teams distribute parallel for map(p)
  for (int i = 0; i < n; i++) p[i] = shift(i);
#pragma omp target teams distribute parallel for reduction(+ : sum) map(p)
  for (int i = 0; i < n; i++) sum += p[i] + offset;
#pragma omp target teams map(p)
  {
    int first = p[0];
#pragma omp parallel for
    for (int i = 0; i < n; i++) p[i] += first;
  }
  return sum;
}
EOF
echo 'int offset = 3; int shift(int v) { return v + offset; }' | print_declare_target >shift.cpp
use_gpu_openmp gfx90a,sm_80
for options in "" -g; do
  $STOCK $options -c k.cpp shift.cpp
  $STOCK $options k.o shift.o -o stock
  assert_link_statistics "images=2 dead=2" $LINK $options k.o shift.o -o ours
  compare_kernels absent=2 stock ours
  assert_file_contains "absent: __omp_offloading_" comparison
  assert_file_excludes "absent: .*main" comparison
done
# Changing the line numbers and the source file's inode changes only the kernel names.
$STOCK -c k.cpp shift.cpp
$LINK k.o shift.o -o ours
{
  echo
  cat k.cpp
} >moved
mv moved k.cpp
$STOCK -c k.cpp
assert_link_statistics "compiled=0 joined=2" $LINK k.o shift.o -o ours
$STOCK k.o shift.o -o stock
compare_kernels absent=2 stock ours
OFFLINK_RDC=off assert_fails_with "OFFLINK_RDC=off forbids" $LINK k.o shift.o -o ours

# After an edit, the program's two modules are disassembled again, and the device runtime is not.
use_gpu_openmp gfx90a
$STOCK -c k.cpp
count_disassembled_modules() { $LINK -v k.o shift.o -o "$1" 2>&1 | grep -c -e '-cc1 .* -emit-llvm '; }
sed -i 's/v + offset/v - offset/' shift.cpp
$STOCK -c shift.cpp
clear_cache
assert_stdout 3 count_disassembled_modules ours
sed -i 's/v - offset/v * offset/' shift.cpp
$STOCK -c shift.cpp
assert_stdout 2 count_disassembled_modules warm
clear_cache
$LINK k.o shift.o -o cold
cmp cold warm
