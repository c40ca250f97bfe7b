# Device code in the output of a plain `ld -r` is linked, including duplicate template instantiations.
cat >t.h <<'EOF'
#include "dev.h"
template <class T> T twice(T v) {
#pragma omp target map(v)
  v = on_device() ? 2 * v : -1;
  return v;
}
EOF
echo 'int a() { return twice(5); }' >a.cpp
echo 'int b() { return twice(6); }' >b.cpp
print_main_source a b >main.cpp
for lto_flag in "" -foffload-lto; do
  $CXX $OMP $lto_flag -include t.h -c *.cpp
  ld -r a.o b.o -o both.o
  $LINK_CXX $OMP $lto_flag main.o both.o -o p
  assert_stdout "1 10 12" ./p
  offlink $CXX -r a.o b.o -o both.o
  $LINK_CXX $OMP $lto_flag main.o both.o -o p
  assert_stdout "1 10 12" ./p
done
