# The dump files that -foffload-options asks for appear beside the output, cover every object, and appear
# again on a second link.
. "$SUPPORT/gcc.sh"
print_target_region alpha >a.c
print_target_region beta >b.c
print_host_main_source alpha beta >main.c
gcc $NVPTX -c a.c b.c main.c
dump_flags="-foffload-options=-fdump-tree-optimized -foffload-options=-fopt-info-all=remarks.txt"
mkdir ours
for _ in 1 2; do
  offlink gcc $NVPTX $dump_flags main.o a.o b.o -o ours/p
  assert_file_contains b.c: remarks.txt
  assert_file_contains alpha._omp_fn ours/p.xnvptx-none.mkoffload.*.optimized
  assert_file_contains beta._omp_fn ours/p.xnvptx-none.mkoffload.*.optimized
  rm ours/* remarks.txt
done
assert_link_statistics units=2 offlink gcc $NVPTX -foffload-options=-fopt-info-all main.o a.o b.o -o p
