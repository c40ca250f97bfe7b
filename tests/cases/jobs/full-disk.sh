# A full cache directory does not fail the link. A full temporary or output directory does, and leaves no invalid cache
# entry.
cat >inside.sh <<'END'
. "$SUPPORT/common.sh"
print_main_source a >main.c
print_kernel_source a 11 >a.c
$CC $OMP_LTO -c main.c a.c
printf '%s\n' 'int main(void) {' '#pragma omp target' ';}' | gcc -fopenmp -x c -c - -o g.o
mkdir small
mount -t tmpfs -o size=4k none small
for link_command in "$CC $OMP_LTO main.o a.o" "gcc -fopenmp -foffload=nvptx-none g.o"; do
  offlink $link_command -o p
  mv p good
  failure_count=0
  for size in 4 16 24 48 80 128 512; do
    find small -mindepth 1 -delete
    mount -o remount,size=${size}k small
    OFFLINK_CACHE_DIR=small/cache offlink $link_command -o p 2>err
    cmp p good
    assert_stdout "" cat err
    rm -r small/* p

    clear_cache
    if TMPDIR=$PWD/small offlink $link_command -o p 2>err; then cmp p good; else [ ! -e p ] && assert_file_contains 'offlink: error' err && ((++failure_count)); fi
    assert_file_excludes panicked err
    if offlink $link_command -o small/p 2>err; then cmp small/p good && rm small/p; else assert_file_contains 'o space' err && ((++failure_count)); fi
    assert_stdout "" ls -A small
    offlink $link_command -o p
    cmp p good
  done
  ((failure_count >= 3))
done
END
unshare --map-root-user --mount bash inside.sh
