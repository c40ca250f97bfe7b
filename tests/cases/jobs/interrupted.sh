# A signal during the host link leaves no child process, temporary file or output.
print_main_source >main.c
$CC $OMP_LTO -c main.c
cat >slow-ld <<'EOF'
#!/bin/bash
echo half >p; touch "$TMPDIR/litter"
sleep 300 & echo $! >grandchild; mv grandchild started; wait
EOF
chmod +x slow-ld
for signal in INT TERM HUP; do
  rm -f started
  env --default-signal $LINK_CC $OMP_LTO --ld-path="$PWD/slow-ld" main.o -o p 2>err &
  until [ -e started ]; do
    sleep 0.05
  done
  kill -$signal $!
  status=0
  wait $! || status=$?
  assert_stdout $signal kill -l $status
  [ ! -e p ]
  [ ! -e "/proc/$(cat started)" ]
  assert_stdout "" ls -A "$TMPDIR"
  assert_stdout "" cat err
done
