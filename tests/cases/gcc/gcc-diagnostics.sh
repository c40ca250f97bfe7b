# Diagnostics for invalid GCC objects name the file and the function.
. "$SUPPORT/gcc.sh"
{
  echo 'int helper(int);'
  print_target_region user 'r = helper(r)'
} >user.c
echo 'int helper(int x) { return x; }' >helper.c
print_host_main_source user >main.c
gcc $GOMP -fPIC -c user.c helper.c main.c
gcc -shared helper.o -o libhelper.so
for target_flags in "$NVPTX" "$AMDGCN"; do
  assert_fails_with 'undefined device symbol `helper`' offlink gcc $target_flags main.o user.o helper.o -o p
  assert_file_contains 'referenced by a target region of `user` in user.o' err
  assert_file_contains 'defined for the host only, in helper.o' err
done
assert_fails_with 'cannot cross shared libraries' offlink gcc $NVPTX main.o user.o libhelper.so -o p
assert_fails_with 'in user.c' offlink gcc $NVPTX main.c user.c helper.c -o p
assert_fails_with 'defined for the host only' offlink gcc $GOMP -foffload=disable -Wl,--offlink-cpu main.o user.o helper.o -o p

print_target_region user >user.c
print_target_region other >other.c
gcc $GOMP -c user.c other.c
objcopy --wildcard --remove-section='.gnu.offload_lto_*' other.o bare.o
assert_fails_with 'bare.o: its device code is missing' offlink gcc $NVPTX main.o user.o bare.o -o p
objcopy --remove-section=.gnu.offload_funcs other.o tableless.o
assert_fails_with 'tableless.o: malformed offload entry table' offlink gcc $NVPTX main.o user.o tableless.o -o p

header_section=$(readelf -SW user.o | grep -o '\.gnu\.offload_lto_\.lto\.[0-9a-f]*')
printf '\x63\0\0\0\0\0\1\0' >version
objcopy --update-section "$header_section=version" user.o future.o
assert_fails_with 'future.o: unsupported device code from GCC 99' offlink gcc $NVPTX main.o future.o -o p
OFFLINK_STRICT=0 assert_fails_with 'falling back to the stock toolchain' offlink gcc $NVPTX main.o future.o -o p
assert_file_contains mkoffload err
assert_fails_with 'user.o has GCC device code, which this command line does not link' $LINK_CC main.o user.o -lgomp -o p
