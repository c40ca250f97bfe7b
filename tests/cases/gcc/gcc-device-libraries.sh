# Device code that calls libm, libatomic and libgfortran links without device-specific library options.
# Needs: cuda
. "$SUPPORT/gcc.sh"
cat >main.c <<'EOF'
#include <math.h>
double x = 1;
_Complex double sum;
int main(void) {
#pragma omp target teams distribute parallel for reduction(+ : sum) map(x)
  for (int i = 0; i < 9; i++) sum += sin(x) + fmax(x, i);
}
EOF
offlink gcc $NVPTX main.c -lm -o p
assert_stdout main print_trace ./p
assert_ptx_links ./p

cat >values.f90 <<'EOF'
module values
  real :: scale = 2
  !$omp declare target(scale)
contains
  real function scaled(x)
    !$omp declare target
    real :: x
    if (x < 0) stop 3
    scaled = scale * sin(x)
  end
end
EOF
cat >main.f90 <<'EOF'
use values
real :: x = 1
!$omp target update to(scale)
!$omp target map(x)
x = scaled(x)
!$omp end target
print '(f4.2)', x
end
EOF
gfortran $GOMP -fPIC -c values.f90 main.f90
assert_link_statistics "units=4" offlink gfortran $GOMP -Wl,--offlink-cpu values.o main.o -o p
run_with_mock_driver ./p >log
assert_file_contains 'update __values_MOD_scale' log
assert_file_contains 'launch MAIN__' log
assert_stdout 1.68 run_on_cpu_device ./p
