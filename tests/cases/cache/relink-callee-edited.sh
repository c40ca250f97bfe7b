# Editing a callee in another file updates the kernel, even if the object's size and mtime are unchanged.
cat >main.c <<'EOF'
#include "dev.h"
#pragma omp declare target
int value(void);
#pragma omp end declare target
int main(void) {
  int r = 0;
#pragma omp target map(from : r)
  r = on_device() ? value() : -1;
  printf("%d\n", r);
}
EOF
cat >value.c <<'EOF'
#pragma omp declare target
int value(void) { return VALUE; }
#pragma omp end declare target
EOF
$CC $OMP -O2 -foffload-lto -c main.c
for value in 11 12 11; do
  $CC $OMP -O2 -foffload-lto -DVALUE=$value -c value.c
  touch -r main.c value.o
  $LINK_CC $OMP -O2 -foffload-lto main.o value.o -o p
  assert_stdout $value ./p
done
