# Each device variable is paired with the correct host variable, regardless of its linkage and table index.
# Needs: cuda
. "$SUPPORT/gcc.sh"
{
  print_declare_target <<<'inline int shared = 1;'
  echo 'extern "C" { int alpha(), beta(); }'
} >shared.h
{
  echo '#include "shared.h"'
  print_update_source alpha shared
} >alpha.cpp
{
  echo '#include "shared.h"'
  print_update_source beta shared
} >beta.cpp
print_host_main_source alpha beta >main.c
gcc -c main.c
for visibility in default hidden; do
  g++ $GOMP -std=c++17 -fvisibility=$visibility -c alpha.cpp beta.cpp
  offlink g++ $GOMP main.o alpha.o beta.o -o p
  assert_stdout "shared=1 alpha shared=1 beta" print_trace ./p
  assert_stdout 1 list_amdgcn_variables p
  assert_ptx_links ./p
done

# A `declare target link` variable precedes an ordinary variable of the same size, and another file references it.
{
  echo 'long linked;'
  echo '#pragma omp declare target link(linked)'
  print_target_region alpha 'linked++' 'map(linked)'
} >a.c
{
  print_declare_target <<<'long plain = 2;'
  print_update_source beta plain
} >b.c
{
  printf '%s\n' 'extern long linked;' '#pragma omp declare target link(linked)'
  print_declare_target <<<'long next(void) { return linked++; }'
  print_target_region user 'next()' 'map(linked)'
} >user.c
print_host_main_source beta user >main.c
gcc $GOMP -c a.c b.c user.c main.c
assert_link_statistics "units=4" offlink gcc $GOMP main.o a.o b.o user.o -o p
assert_stdout "plain=2 beta linked=0 user" print_trace ./p
assert_ptx_links ./p

# Static variables and kernels with the same name remain distinct, even if one object is linked twice. `max` is also a
# PTX opcode.
for value in 3 4; do
  {
    print_declare_target <<<"static int max = $value;"
    echo static
    print_update_source work max
  } >s$value.c
  echo '__attribute__((constructor)) static void start(void) { work(); }' >>s$value.c
done
echo 'int main(void) {}' >main.c
gcc $GOMP -c s3.c s4.c main.c
cp s3.o again.o
offlink gcc $GOMP main.o s3.o s4.o again.o -o p
assert_stdout "max=3 work max=4 work max=3 work" print_trace ./p
[ "$(run_with_mock_driver ./p | sort -u | grep -c 'launch\|update max')" = 6 ]
assert_stdout "3 4 3" list_amdgcn_variables p
assert_ptx_links ./p
