# A kernel is retained when only a linker script or a symbol assignment references it, including through abbreviated
# options.
print_kernel_source a 11 >a.c
print_kernel_source unused 22 >unused.c
echo 'int assigned(void), printf(const char *, ...); int main(void) { printf("%d", assigned()); }' >main.c
echo 'assigned = a;' >alias.ld
echo 'SECTIONS { .alias : { assigned = a; } } INSERT AFTER .text;' >insert.ld
$CC $OMP_LTO -c a.c unused.c
$CC -c main.c
for options in -Wl,--defsym=assigned=a -Wl,--defs,assigned=a,-s -Wl,alias.ld -Wl,--scr=insert.ld,-s; do
  $LINK_CC $OMP_LTO -fuse-ld=bfd main.o a.o unused.o $options -o p
  assert_stdout 11 ./p
done

# A linker script defines the bounds of a table whose input sections are named like ordinary data.
cat >table.c <<'EOF'
int a(void), printf(const char *, ...);
extern int (*table_start[])(void), (*table_end[])(void);
__attribute__((used, section(".data.table"))) static int (*entry)(void) = a;
int main(void) { for (int (**next)(void) = table_start; next != table_end; next++) printf("%d", (*next)()); }
EOF
echo 'SECTIONS { .table : { table_start = .; KEEP(*(.data.table)) table_end = .; } } INSERT BEFORE .data;' >table.ld
$CC -c table.c
$LINK_CC $OMP_LTO -fuse-ld=lld table.o a.o -Wl,-T,table.ld -o p
assert_stdout 11 ./p
assert_file_contains "Every kernel is kept, because table.o can reach any section" <(offlink explain p)

# A custom entry point and a custom finalizer are also roots.
echo 'int main(void) { return 0; }' >empty.c
$CC -c empty.c
assert_link_statistics dead=2 $LINK_CC $OMP_LTO -fuse-ld=bfd empty.o a.o unused.o -o p
assert_link_statistics dead=1 $LINK_CC $OMP_LTO -fuse-ld=bfd empty.o a.o unused.o -Wl,--entr=a -o p
assert_link_statistics dead=1 $LINK_CC $OMP_LTO -fuse-ld=bfd empty.o a.o unused.o -Wl,--fin,a -o p
