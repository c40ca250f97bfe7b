# An unknown kind of IR section merges all objects into one codegen unit.
. "$SUPPORT/gcc.sh"
print_target_region a >a.c
print_target_region b >b.c
print_host_main_source a b >main.c
gcc $NVPTX -c a.c b.c main.c
assert_link_statistics units=2 offlink gcc $NVPTX main.o a.o b.o -o p
section_id=$(readelf -SW b.o | sed -n 's/.*offload_lto_\.decls\.\(\w*\).*/\1/p')
objcopy --add-section ".gnu.offload_lto_.vendor.$section_id=/dev/null" --set-section-flags ".gnu.offload_lto_.vendor.$section_id=exclude" b.o
assert_link_statistics units=1 offlink gcc $NVPTX main.o a.o b.o -o p
assert_stdout "a b" print_trace ./p
assert_file_contains 'b.o has unsupported IR section `.vendor`' <(offlink explain p)
