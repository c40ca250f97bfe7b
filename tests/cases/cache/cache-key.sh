# Changing a flag or a tool causes a cache miss. Replacing a tool with an identical copy does not.
print_main_source >main.c
$CC $OMP_LTO -c main.c
replace_tool unused true
link_command="offlink toolchain/bin/clang $OMP_LTO main.o -o p"
assert_link_statistics compiled=1 $link_command
assert_link_statistics compiled=0 $link_command
assert_link_statistics compiled=1 $link_command -O3
assert_link_statistics compiled=1 $link_command -Xoffload-linker -mllvm=-inline-threshold=5
cp /usr/lib/llvm-22/bin/clang upgrade
touch -r toolchain/bin/clang upgrade
mv upgrade toolchain/bin/clang
assert_link_statistics compiled=0 $link_command
echo >>toolchain/bin/clang
assert_link_statistics compiled=1 $link_command
assert_stdout 1 ./p
