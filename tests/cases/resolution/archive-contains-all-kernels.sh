# Kernels run on the device when main.o is host-only and all device code is in an archive.
print_kernel_source a 11 >a.c
cat >main.c <<'EOF'
int printf(const char *, ...);
int a(void);
int main(void) { printf("%d\n", a()); }
EOF
$CC -c main.c
$CC $OMP -c a.c
$AR rc libk.a a.o
$LINK_CC $OMP main.o libk.a -o p
assert_stdout 11 ./p
