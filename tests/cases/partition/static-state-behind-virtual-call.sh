# A static counter has one instance when one kernel updates it through a virtual call and another kernel reads it.
cat >a.cpp <<'EOF'
#include "dev.h"
#pragma omp declare target
static int &errors() { static int n; return n; }
struct Sink { int last = 0; virtual void put(int) = 0; };
namespace { struct Counter : Sink { void put(int v) override { last = v; errors()++; } }; }
__attribute__((noinline)) void report(Sink &sink, int v) { sink.put(v); }
static Sink &sink() { static Counter counter; return counter; }
#pragma omp end declare target
int main() {
  int seen = -1;
#pragma omp target
  { report(sink(), 1); report(sink(), 2); }
#pragma omp target map(from : seen)
  seen = on_device() ? errors() : -1;
  printf("%d\n", seen);
}
EOF
$CXX $OMP_LTO -c a.cpp
$LINK_CXX $OMP_LTO a.o -o p
assert_stdout 2 ./p
