# On AMDGPU, constructors and destructors are in the arrays that amdgcn.device.init and amdgcn.device.fini iterate over.
# Needs: openmp19 rocm-device-libs
cat >main.cpp <<'EOF'
#pragma omp declare target
volatile int seed = 41;
struct State { int value; State() : value(seed + 1) {} ~State() { seed = value; } };
State state;
#pragma omp end declare target
int main() {
  int r;
#pragma omp target map(from : r)
  r = state.value;
  return r != 42;
}
EOF
use_gpu_openmp gfx90a
$STOCK -c main.cpp
$STOCK main.o -o stock
$LINK main.o -o p
assert_same_image stock p
llvm-readelf-22 -SW "$(offlink extract p -o images)" >sections
grep -qE 'INIT_ARRAY +\w+ \w+ 000008' sections
grep -qE 'FINI_ARRAY +\w+ \w+ 000008' sections
offlink check p

# Rename .init_array to .ctors, which a code generator with LLVM's default options emits.
LC_ALL=C sed 's/\.init_array\x00/.ctors\x00\x00\x00\x00\x00\x00/' p >broken
assert_check_reports "has constructors that never run" broken
assert_diff_reports "section .init_array: 1 entries -> none" stock broken
