# Recursive response files and linker scripts, and exponentially expanding response files, are rejected.
print_main_source >main.c
$CC $OMP -c main.c
echo '@self.rsp' >self.rsp
assert_fails_with "self.rsp: response files are nested more than 64 deep" $LINK_CC $OMP main.o -Wl,@self.rsp -o p
echo 'INPUT(self.ld)' >self.ld
assert_fails_with "self.ld: linker scripts are nested more than 64 deep" $LINK_CC $OMP main.o self.ld -o p
for n in $(seq 40); do
  echo "@$((n + 1)).rsp @$((n + 1)).rsp" >$n.rsp
done
assert_fails_with "more than 20000 response files" $LINK_CC $OMP main.o -Wl,@1.rsp -o p
