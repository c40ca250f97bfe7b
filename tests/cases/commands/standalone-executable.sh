# A copy of the executable needs no other file to provide the shims, the CPU device, the cache commands, `doctor`, the
# manual and the shell completions.
mkdir bin
cp "$(command -v offlink)" bin
PATH=$PWD/bin:$PATH
print_main_source >main.c
assert_link_statistics images=1 $CC -B"$(offlink shim-dir)" $OMP_LTO main.c -o p
assert_stdout 1 ./p
assert_stdout "$PWD/bin/offlink" readlink "$(offlink shim-dir)/collect2"
printf '%s\n' '#include <omp.h>' 'int main(void) { int r;' '#pragma omp target map(r)' 'r = omp_is_initial_device(); return r; }' >g.c
offlink gcc -fopenmp -fPIC -Wl,--offlink-cpu g.c -o g
LD_LIBRARY_PATH='' offlink run ./g

touch "$OFFLINK_CACHE_DIR/mine"
grep -qE '^entries: [1-9]' <(offlink cache stats)
assert_stdout "removed 0 entries, 0 B" offlink cache prune
offlink cache prune --size 2K
[ "$(find "$OFFLINK_CACHE_DIR"/?? -type f -exec cat {} + | wc -c)" -le 2000 ]
offlink cache clear
assert_file_contains 'entries: 0' <(offlink cache stats)
[ -e "$OFFLINK_CACHE_DIR/mine" ]

offlink doctor $CC gcc >report
grep -qE 'OpenMP on the CPU device +yes' report
grep -qE 'CUDA +no +needs ptxas' report
grep -qE 'for nvptx-none +yes' report
assert_file_contains clang-22 <(offlink doctor)

offlink man | MANWIDTH=120 man --warnings -l - >manual 2>err
assert_stdout "" cat err
assert_file_contains 'offlink check --arch gfx90a' manual
bash -n <(offlink completions bash)
assert_file_contains '#compdef offlink' <(offlink completions zsh)
CLICOLOR_FORCE=1 NO_COLOR=1 offlink --help >help
assert_file_contains Examples: help
assert_file_excludes $'\e' help
grep -qE '^offlink [0-9]' <(offlink --version)
