# A program that iterates over its offload entry table can launch every kernel through its entry.
cat >a.c <<'EOF'
#include "dev.h"
struct entry { long reserved; short version, kind; int flags; void *address; char *name; long size, data; void *aux; };
extern struct entry __start_llvm_offload_entries[], __stop_llvm_offload_entries[];
int __tgt_target_mapper(void *, long, void *, int, void **, void **, long *, long *, void *, void *);
#pragma omp declare target
int runs;
#pragma omp end declare target
void self_test(void) {
#pragma omp target
  runs += on_device();
}
int main(void) {
  int failed = 0;
  for (struct entry *entry = __start_llvm_offload_entries; entry != __stop_llvm_offload_entries; entry++)
    if (!entry->size) failed += __tgt_target_mapper(0, -1, entry->address, 0, 0, 0, 0, 0, 0, 0) != 0;
#pragma omp target update from(runs)
  printf("%d %d\n", failed, runs);
}
EOF
$CC $OMP_LTO -c a.c
$LINK_CC $OMP_LTO a.o -o p
assert_stdout "0 1" ./p
