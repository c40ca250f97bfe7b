# A constant pointer to a string literal has the same value in every kernel and in initializers.
cat >a.c <<'EOF'
#include "dev.h"
#pragma omp declare target
static const char *const names = "none\0some";
const char *cursor;
#pragma omp end declare target
int main(void) {
  long offset = -1;
#pragma omp target
  cursor = names + 5;
#pragma omp target map(from : offset)
  offset = on_device() ? cursor - names : -1;
  printf("%ld\n", offset);
}
EOF
$CC $OMP_LTO -c a.c
$LINK_CC $OMP_LTO a.o -o p
assert_stdout 5 ./p

# The kernels of every file use the literal from the prevailing definition of an inline function.
cat >name.h <<'EOF'
#include "dev.h"
#pragma omp declare target
__attribute__((noinline)) inline const char *get_name() { return "one\0two"; }
extern const char *stored;
#pragma omp end declare target
EOF
printf '#include "name.h"\nconst char *stored;\nvoid store() {\n#pragma omp target\nstored = get_name();\n}\n' >store.cpp
{
  echo '#include "name.h"'
  print_kernel_source compare 'stored == get_name()' | tail -n +2
  echo 'void store(); int main() { store(); printf("%d", compare()); }'
} >main.cpp
$CXX $OMP -O0 -foffload-lto -c store.cpp main.cpp
$LINK_CXX $OMP_LTO main.o store.o -o p
assert_stdout 1 ./p
