# Output to standard output or to a dangling symbolic link behaves as it does with the host linker alone.
print_main_source >main.c
$CC $OMP_LTO -c main.c
$LINK_CC $OMP_LTO -fuse-ld=lld main.o -o - >piped
[ ! -e - ]
chmod +x piped
assert_stdout 1 ./piped
$LINK_CC $OMP_LTO -fuse-ld=lld main.o -o /dev/stdout | cmp - piped

mkdir real
ln -s real/p link
$LINK_CC $OMP_LTO -fuse-ld=bfd main.o -o link
[ -L link ]
assert_stdout 1 real/p
