# Objects with a distribution's hardening options link for both accelerators, whose C libraries lack what they refer to.
# Needs: cuda
. "$SUPPORT/gcc.sh"
hardening_flags="-D_FORTIFY_SOURCE=2 -fcf-protection=full -fstack-protector-strong -fstack-clash-protection"
gcc $GOMP $hardening_flags -c "$SUPPORT/hardened.c"
offlink gcc $GOMP $hardening_flags hardened.o -o p
assert_stdout main print_trace ./p
assert_ptx_links ./p
assert_file_contains 'DEF: __printf_chk' <(cat ptx/*.ptx)
extract_amdgcn_image p
assert_file_excludes 'UND \S' <(readelf -W --dyn-syms p.hsaco | grep -v WEAK)

# The program's own definition is used.
print_declare_target <<<'unsigned long __stack_chk_guard = 123456789;' >guard.c
gcc $GOMP -c guard.c
offlink gcc $NVPTX hardened.o guard.o -o p
assert_ptx_links ./p
assert_file_contains 123456789 p
