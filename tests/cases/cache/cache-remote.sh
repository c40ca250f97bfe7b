# A link with an empty local cache gets its results from Redis, S3 or HTTP. A store that is absent, silent, full or corrupt
# changes no output, and no message or file has the password. The servers run in a network namespace with only loopback.
# Needs: servers
if [ -z "${IS_ISOLATED-}" ]; then
  IS_ISOLATED=1 exec unshare --map-root-user --net --pid --fork --kill-child --mount-proc bash -c '. "$SUPPORT/common.sh"; . "$0"' "$0"
fi
ip link set lo up
PATH=$PATH:$TOOLCHAINS/servers/bin
export NO_PROXY=127.0.0.1 no_proxy=127.0.0.1 AWS_ACCESS_KEY_ID=user AWS_SECRET_ACCESS_KEY=s3cret AWS_REGION=none
redis-server --bind 127.0.0.1 --port 7000 --requirepass s3cret --save '' >/dev/null &
redis_pid=$!
mkdir store
weed server -ip 127.0.0.1 -master.telemetry=false -master.raftHashicorp -master.electionTimeout 1s -dir store -filer -s3 \
  -master.volumeSizeLimitMB 16 -volume.max 40 -volume.minFreeSpace 0 >weed.log 2>&1 &
run_redis() { REDISCLI_AUTH=s3cret redis-cli -p 7000 "$@"; }

print_main_source a >main.c
print_kernel_source a 2 >a.c
$CC $OMP_LTO -c main.c a.c
$LINK_CC $OMP_LTO main.o a.o -o expected
# link_with_empty_cache "NAME=VALUE..."
link_with_empty_cache() {
  clear_cache
  assert_link_statistics "$1" timeout 20 $LINK_CC $OMP_LTO main.o a.o -o program
  cmp expected program
  offlink cache flush
  assert_file_excludes s3cret stats
}
assert_warning() { assert_file_contains "the remote cache is not used for 60s: $1" stats; }

export OFFLINK_REMOTE_CACHE=redis://:s3cret@127.0.0.1:7000/project
OFFLINK_REMOTE_READ_ONLY=1 link_with_empty_cache compiled=2
assert_stdout 0 run_redis dbsize
run_redis config set maxmemory 1
link_with_empty_cache compiled=2
assert_file_contains '1 errors' <(offlink stats)
run_redis config set maxmemory 0
link_with_empty_cache compiled=2
OFFLINK_SAVE_LINK=saved link_with_empty_cache 'compiled=0 joined=0'
offlink doctor $CC | grep -E 'a remote cache +yes'
grep -r s3cret "$OFFLINK_CACHE_DIR" <(zstd -dc saved) <(offlink explain program) && fail_test 'a file has the password'

# An edit gets the other unit, and a corrupt entry is replaced.
cp a.o original.o
print_kernel_source a 3 >a.c
$CC $OMP_LTO -c a.c
clear_cache
assert_link_statistics compiled=1 $LINK_CC $OMP_LTO main.o a.o -o program
offlink cache flush
mv original.o a.o
for name in $(run_redis keys '*'); do echo corrupt | zstd | run_redis -x set "$name"; done
link_with_empty_cache compiled=2
link_with_empty_cache compiled=0

kill -STOP $redis_pid
OFFLINK_REMOTE_TIMEOUT=0.3 link_with_empty_cache compiled=2
assert_warning 'it did not answer in time'
print_kernel_source b 4 >b.c
$CC $OMP_LTO -c b.c
OFFLINK_REMOTE_TIMEOUT=1000 assert_link_statistics images=1 timeout 20 $LINK_CC $OMP_LTO main.o a.o b.o -o other
OFFLINK_REMOTE_CACHE=https://user:s3cret@127.0.0.1:7001 link_with_empty_cache compiled=2
assert_warning 'it is unreachable'
OFFLINK_REMOTE_CACHE=ftp://user:s3cret@127.0.0.1 assert_fails_with 'must start with s3://' $LINK_CC $OMP_LTO main.o a.o
assert_file_excludes s3cret err

for _ in {1..60}; do
  echo 's3.bucket.create -name cache' | weed shell -master 127.0.0.1:9333 2>&1 | grep -q 'created\|exists' && ss -ltn | grep -q :8333 && break
  sleep 0.5
done
for OFFLINK_REMOTE_CACHE in 's3://cache/project?endpoint=http://127.0.0.1:8333&disable_ec2_metadata=true' http://127.0.0.1:8888/project; do
  link_with_empty_cache compiled=2
  link_with_empty_cache compiled=0
done
