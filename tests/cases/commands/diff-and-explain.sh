# `offlink diff` lists the kernels that an edit or a linker changed, and `offlink explain` reports why each was
# compiled.
# Needs: cuda
compile_sources() {
  cat >k.hip <<EOF
__device__ int table[9];
__device__ int callee(int);
KERNEL edited(int *p) { $1; }
KERNEL caller(int *p) { *p = callee(table[*p]); }
KERNEL pointing(void **p) { *p = (void *)callee; }
KERNEL steady(int *p) { *p = table[*p]; }
KERNEL unused() {}
int main() { edited<<<1, 1>>>(0), caller<<<1, 1>>>(0), pointing<<<1, 1>>>(0), steady<<<1, 1>>>(0); }
EOF
  echo "__device__ int callee(int x) { return x * $2; }" >callee.hip
  $COMPILE k.hip callee.hip
}
for gpu in cuda-lto hip; do
  use_gpu $gpu
  compile_sources '*p = 1' 3
  $STOCK k.o callee.o -o stock
  $LINK k.o callee.o -o p
  offlink diff stock p >changes || true
  assert_file_contains '4 identical, 0 changed, 0 added, 1 removed' changes
  grep -qE 'removed .* unused$' changes
done
offlink explain p >explanation
assert_file_contains '5 kernels, of which 1 were removed as dead' explanation
grep -qE 'k.o +unused$' explanation
assert_file_contains '`pointing` takes the address of `callee(int)`' explanation
assert_file_contains 'By a model' explanation

cp p before
compile_sources '__shared__ volatile int tile[10]; *p = tile[*p]' 5
$LINK k.o callee.o -o p
offlink diff before p >changes || true
grep -qE 'changed +gfx90a .* 0 -> 40 +edited$' changes
assert_file_contains '2 identical, 2 changed' changes
offlink explain p --html page.html --trace trace.json >explanation
grep -qE 'its own code changed +gfx90a +k.o +edited$' explanation
grep -qE 'that it uses changed +gfx90a +k.o, callee.o +caller$' explanation
grep -qE ' s.* gfx90a +k.hip +edited$' explanation
assert_file_excludes steady explanation
assert_file_contains 'class=map' page.html
assert_stdout true jq 'any(.traceEvents[]; .name == "edited for gfx90a" and .dur > 0)' trace.json
$LINK -O3 k.o callee.o -o p
assert_file_contains 'an option changed' <(offlink explain p)
$LINK -O3 k.o callee.o -o p
assert_file_excludes 'Why each' <(offlink explain p)
assert_fails_with 'stock: offlink did not link it' offlink explain stock
