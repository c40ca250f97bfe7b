# One kernel can call and compare the function pointers and object pointers that another kernel stores.
cat >shape.h <<'EOF'
#include "dev.h"
#pragma omp declare target
struct Shape { virtual int area() const = 0; };
inline int seven() { return 7; }
inline const int table[] = {1, 2, 3};
extern int (*function)();
extern const Shape *shape;
extern const int *element;
#pragma omp end declare target
EOF
cat >make.cpp <<'EOF'
#include "shape.h"
#pragma omp declare target
struct Square : Shape { int area() const override { return 9; } };
int (*function)();
const Shape *shape;
const int *element;
#pragma omp end declare target
int make() {
#pragma omp target
  { function = seven; shape = new Square; }
#pragma omp target
  element = &table[1];
  return 0;
}
EOF
{
  echo '#include "shape.h"'
  print_kernel_source use 'function() * shape->area()'
  print_kernel_source same_code 'function == seven'
  print_kernel_source same_data 'element == table + 1'
  print_main_source make use same_code same_data
} >main.cpp
for optimization_level in -O0 -O2; do
  $CXX $OMP -foffload-lto $optimization_level -c *.cpp
  $LINK_CXX $OMP -foffload-lto $optimization_level main.o make.o -o p
  assert_stdout "1 0 63 1 1" ./p
done
