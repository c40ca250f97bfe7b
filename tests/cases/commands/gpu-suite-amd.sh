# A subset of the AMD suite builds, and its images match the stock link's. The runner uses its LAUNCHER argument, and
# fails only if offlink's program is incorrect while the stock program is correct.
# Needs: hip rocm-device-libs rocm-runtime openmp19 gcc14
PROGRAMS='@(hip-printf-buffered|hip-bundle-library|clang-initialiser|gcc14-indirect)' OFFLINK=offlink \
  "$SUPPORT/../../scripts/gpu-suite" suite gfx90a
assert_stdout 4 wc -l < <(printf '%s\n' suite/expected/*)
offlink check --arch gfx90a suite/offlink*/*
for program in hip-printf-buffered hip-bundle-library clang-initialiser; do
  assert_same_image suite/{stock,offlink}/$program
done

printf '#!/bin/bash\n[[ ${@: -1} = $1/* ]] || cat "expected/$(basename "${@: -1}")"\n' >launcher
chmod +x launcher
suite/run "$PWD/launcher" nothing
suite/run "$PWD/launcher" stock
assert_fails_with "" suite/run "$PWD/launcher" offlink
