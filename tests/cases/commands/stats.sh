# `stats` counts each command by outcome and reason, and it, OFFLINK_STATS and `explain` give the same remedy.
# Needs: cuda
get_count() { offlink stats --json | jq "[.commands[] | select(.kind == \"$1\" and .outcome == \"$2\") | .count] | add"; }
print_main_source >main.c
$CC $OMP_LTO -c main.c
for _ in 1 2; do $LINK_CC $OMP_LTO main.o -o program; done
assert_stdout 2 get_count link accelerated
offlink stats --json | jq -e '.units == 2 * .reused_units and .estimated_seconds_saved > 0'
grep -qE 'Cache hits: .*\(50%\)' <(offlink stats)

$CC $OMP -O2 -c main.c
OFFLINK_STATS=1 $LINK_CC $OMP main.o -o program 2>stats
offlink stats >totals
offlink explain program >explanation
for report in stats totals explanation; do
  assert_file_contains 'no bitcode: add `-foffload-lto`' "$report"
done

echo 'int main() {}' | tee host.c >k.cu
OFFLINK_STATS=1 offlink "$CUDA_PATH/bin/nvcc" -c k.cu -o k.o 2>stats
assert_file_contains 'nvcc compiles each file whole' stats
for _ in {1..20}; do offlink $CC -c host.c & done
wait
assert_stdout 21 get_count compile passed-through
OFFLINK_STATS=1 offlink $CC host.o -o host 2>stats
assert_file_contains 'no relocatable device code' stats
assert_fails_with 'it has no device code' offlink explain host

use_compile hip
echo 'KERNEL k() {} int main() {}' >k.cpp
offlink $COMPILE -Rpass=inline k.cpp
assert_stdout 1 get_count compile fell-back
offlink $STOCK k.o -o finished
assert_fails_with 'explain an object' offlink explain finished

offlink stats --zero
OFFLINK_DISABLE=1 OFFLINK_JOBS=invalid $LINK_CC $OMP main.o -o program
assert_file_excludes 'offlink, for' <(offlink inspect program)
assert_stdout null get_count link accelerated
echo '{"comm' >"$OFFLINK_CACHE_DIR/statistics-$EUID.json"
offlink $CC -c host.c
assert_stdout 1 get_count compile passed-through
