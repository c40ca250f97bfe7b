# A virtual call that the stock link resolves and inlines is resolved here too, though costly virtual functions are
# otherwise compiled separately.
cat >shapes.h <<'EOF'
#include "costly.h"
struct Shape { __device__ virtual int area(int) = 0; };
struct Square : Shape { __device__ int area(int) override; };
struct Circle : Shape { __device__ int area(int) override; };
__device__ int measure(Shape &, int);
EOF
use_gpu hip
compile_gpu_object shapes <<'EOF'
#include "shapes.h"
__device__ int Square::area(int v) { return v * v; }
__device__ int Circle::area(int v) { COSTLY COSTLY COSTLY COSTLY return 3 * v * v; }
__device__ int measure(Shape &shape, int v) { return shape.area(v); }
EOF
compile_gpu_object main <<'EOF'
#include "shapes.h"
static __device__ Circle circle;
KERNEL known(int *p) { Square square; *p = measure(square, *p); }
KERNEL unknown(int *p, Shape **shape) { *p = measure(**shape, *p); *shape = &circle; }
int main() { known<<<1, 1>>>(nullptr); unknown<<<1, 1>>>(nullptr, nullptr); }
EOF
$STOCK main.o shapes.o -o stock
$LINK main.o shapes.o -o ours
compare_kernels absent=0 stock ours
assert_file_excludes '^different: known' comparison
offlink explain ours >explanation
assert_file_contains "the optimizer finds the callee of an indirect call" explanation
