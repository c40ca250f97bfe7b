# Each object is a separately cached codegen unit, unless the stock link would optimize across the objects.
. "$SUPPORT/gcc.sh"
link_program() { assert_link_statistics "$1" offlink gcc $NVPTX main.o user.o owner.o -o p; }
compile_sources() {
  print_declare_target <<<"$1" >owner.c
  {
    print_declare_target <<<"$2"
    print_target_region user "r = $3"
  } >user.c
  gcc $GOMP ${4-} -c owner.c user.c
}
extract_ptx() { objcopy -O binary --only-section=.offlink.nvptx p ptx; }
print_host_main_source user >main.c
gcc -c main.c

compile_sources 'int f(int x) { return x + 1; } int v = 3;' 'int f(int); extern int v;' 'f(v)'
link_program "units=2 compiled=2"
assert_stdout user print_trace ./p
cp p cold
# Recompiling assigns new random ids to the LTO sections, which must not cause a cache miss.
gcc $GOMP -c owner.c user.c
link_program "compiled=0 joined=0"
cmp p cold
compile_sources 'int f(int x) { return x + 2; } int v = 3;' 'int f(int); extern int v;' 'f(v)'
link_program "compiled=1 joined=1"
OFFLINK_RDC=on link_program "units=1"
OFFLINK_RDC=off assert_fails_with 'referenced by user.o' offlink gcc $NVPTX main.o user.o owner.o -o p

for options in -fvisibility=hidden -fno-pie -fno-semantic-interposition; do
  compile_sources 'int callee(int x) { return x + 1; }' 'int callee(int);' 'callee(r)' $options
  assert_link_statistics "units=1" offlink gcc $NVPTX -no-pie main.o user.o owner.o -o p
  extract_ptx
  assert_file_excludes 'call.*callee' ptx
done
compile_sources 'const int limit = 4321;' 'extern const int limit;' 'limit + 1'
link_program "units=1"
extract_ptx
assert_file_contains 4322 ptx

# A member that only device code references is linked for the device, and its kernel has no table entry.
{
  print_declare_target <<<'int only(void) { return 2; }'
  print_target_region stray
} >only.c
{
  print_declare_target <<<'int only(void);'
  print_target_region user 'r = only()'
} >user.c
gcc $GOMP -c only.c user.c
objcopy --weaken-symbol=only user.o
ar rc libonly.a only.o
assert_link_statistics "units=2 kernels=1" offlink gcc $NVPTX main.o user.o libonly.a -o p
assert_stdout user print_trace ./p
