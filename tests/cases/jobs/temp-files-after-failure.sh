# A failed host link leaves no file in TMPDIR.
print_main_source absent >main.c
$CC $OMP -c *.c
mkdir tmp
if TMPDIR=$PWD/tmp $LINK_CC $OMP main.o -o p; then
  exit 1
fi
[ -z "$(ls -A tmp)" ] || {
  echo "FAIL: TMPDIR contains $(ls -A tmp)"
  exit 1
}
