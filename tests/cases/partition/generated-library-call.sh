# A library call that the code generator emits resolves to the program's definition, as in the stock link.
cat >copy.c <<'EOF'
#pragma omp declare target
int copy_count;
void *memmove(void *to, const void *from, unsigned long size) {
  for (unsigned long i = 0; i < size; i++) ((volatile char *)to)[i] = ((const char *)from)[i];
  copy_count++;
  return to;
}
#pragma omp end declare target
EOF
cat >a.c <<'EOF'
#include "dev.h"
#pragma omp declare target
extern int copy_count;
#pragma omp end declare target
int main(int count, char **arguments) {
  char buffer[64] = "text";
  int r = 0;
#pragma omp target map(buffer)
  __builtin_memmove(buffer + 8 * count, buffer, count + 4);
#pragma omp target map(from : r)
  r = on_device() ? copy_count : -1;
  printf("%s %d", buffer + 8, r);
}
EOF
$CC $OMP_LTO -fno-builtin -c copy.c
$CC $OMP_LTO -c a.c
$CC $OMP_LTO a.o copy.o -o stock
$LINK_CC $OMP_LTO a.o copy.o -o p
assert_stdout "text 1" ./stock
assert_stdout "text 1" ./p
assert_file_contains "the code generator calls \`memmove\` of copy.o" <(offlink explain p)
