# The link supports GCC 15's offload tables and options.
# Needs: debian-unstable cuda
run_in_root debian-unstable bash "$SUPPORT/gcc-release.sh" 15
