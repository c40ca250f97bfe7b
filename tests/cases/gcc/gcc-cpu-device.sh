# On the CPU device, a kernel can access only mapped memory, and can be launched from many host threads.
. "$SUPPORT/gcc.sh"
LINK="offlink gcc $GOMP -fPIC -foffload=disable -Wl,--offlink-cpu"
cat >main.c <<'EOF'
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#pragma omp declare target
int global = 1;
#pragma omp end declare target
__attribute__((constructor)) static void once(void) { puts("start"); }
__attribute__((visibility("hidden"))) int on_host(void);
int main(void) {
  int is_initial, kept[1] = {5}, seen, total = 0;
  global = on_host();
#pragma omp target map(from : is_initial, seen) map(to : kept)
  is_initial = omp_is_initial_device(), seen = global, kept[0] = 6, puts("kernel");
  printf("%d %d %d\n", is_initial, kept[0], seen);
#pragma omp target update to(global)
#pragma omp parallel for num_threads(16) reduction(+ : total)
  for (int i = 0; i < 200; i++) {
    int sum = 0;
#pragma omp target teams distribute parallel for num_threads(2) nowait map(sum) reduction(+ : sum)
    for (int j = 0; j < 10; j++) sum += i * global;
#pragma omp taskwait
    total += sum;
  }
  printf("%d\n", total);
}
EOF
echo 'int on_host(void) { return 2; }' >host.c
$LINK main.c host.c -o p
assert_stdout "start kernel 0 5 1 398000" run_on_cpu_device ./p
assert_stdout $'start\nkernel\n1 6 2\n398000' ./p

cat >member.cpp <<'EOF'
#include <cstdio>
#include <cstdlib>
struct List { int *items; };
int first(List list) {
  int r;
#pragma omp target map(to : list) map(from : r)
  r = list.items ? list.items[0] : (abort(), 0);
  return r;
}
int main(int count, char **) {
  int items[1] = {4};
  fprintf(stderr, "%p\n", items);
  return first({count > 1 ? nullptr : items});
}
EOF
offlink g++ $GOMP -fPIC -Wl,--offlink-cpu member.cpp -o p
assert_fails_with 'a target region of `first(List)`' offlink run ./p
assert_file_contains "accessed address $(head -1 err), which is not mapped" err
assert_fails_with SIGABRT offlink run ./p --abort

print_target_region user >user.c
print_host_main_source user >main.c
offlink gcc $NVPTX main.c user.c -o p
assert_fails_with 'link it with -Wl,--offlink-cpu' offlink run ./p

{
  echo 'int big;'
  echo '#pragma omp declare target link(big)'
  print_target_region user 'r = big' 'map(big)'
} >link.c
assert_fails_with 'link.c: the CPU device cannot model `declare target link`, which `big` has' $LINK main.c link.c -o p
{
  echo '#include <stdio.h>'
  echo 'void show(void) { fputs("x", stdout); }'
  print_target_region user
} >pie.c
gcc $GOMP -fPIE -c pie.c
assert_fails_with 'pie.o: the CPU device needs position-independent code; compile with -fPIC' $LINK main.c pie.o -o p
assert_fails_with 'compile it with -fno-lto' $LINK -flto main.c user.c -o p
{
  echo 'int fast(void) { return 2; }'
  echo '#pragma omp declare variant(fast) match(device = {kind(nohost)})'
  echo 'int slow(void) { return 1; }'
  print_target_region user 'r = slow()'
} >variant.c
gcc $GOMP -fPIC -c variant.c
assert_fails_with 'cannot model a `declare variant`' $LINK main.c variant.o -o p
