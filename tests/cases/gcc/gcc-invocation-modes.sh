# -B, a command that both compiles and links, a response file and -pipe all produce the same images as the launcher.
. "$SUPPORT/gcc.sh"
print_target_region alpha >'a b.c'
print_host_main_source alpha >main.c
gcc $GOMP -g -c 'a b.c' main.c
offlink gcc $GOMP main.o 'a b.o' -o launched
assert_link_statistics "images=2" gcc -B"$(offlink shim-dir)" $GOMP main.o 'a b.o' -o p
cmp p launched
assert_link_statistics "images=2" offlink gcc -B"$(offlink shim-dir)" $GOMP main.o 'a b.o' -o p
cmp p launched
echo "main.o 'a b.o'" >inputs
assert_link_statistics "images=2" offlink gcc $GOMP @inputs -o p
cmp p launched
assert_link_statistics "images=1" offlink gcc $NVPTX -pipe main.c 'a b.c' -o p
assert_stdout alpha print_trace ./p

# The device debug information includes the types that the host compilation emitted.
extract_amdgcn_image launched
llvm-dwarfdump-22 --name=r launched.hsaco >variable
assert_file_contains '"int"' variable

echo 'int main(void) { return 0; }' >plain.c
gcc -B"$(offlink shim-dir)" plain.c -o plain
gcc plain.c -o stock
cmp plain stock
offlink gcc -Wl,--offlink-cpu plain.c -o plain
./plain

# GCC also links the CPU device image. Under -B, that nested link must not add images.
gcc $GOMP -fPIC -c 'a b.c' main.c
offlink gcc $NVPTX -Wl,--offlink-cpu main.o 'a b.o' -o launched
clear_cache
assert_link_statistics "compiled=1" gcc -B"$(offlink shim-dir)" $NVPTX -Wl,--offlink-cpu main.o 'a b.o' -o p
cmp p launched
