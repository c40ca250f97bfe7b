# Starts a Slurm cluster of two nodes with two cores each. Requires private network, UTS and PID namespaces. The daemons
# exit with the PID namespace.
ip link set lo up
ip address add 127.0.0.2/8 dev lo
hostname localhost
cluster_directory=$PWD/cluster
mkdir -p "$cluster_directory"/{state,n1,n2}
export SLURM_CONF=$cluster_directory/slurm.conf
cat >"$SLURM_CONF" <<EOF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
AuthInfo=socket=$cluster_directory/munge.sock
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_min_interval=0
SlurmdParameters=config_overrides
StateSaveLocation=$cluster_directory/state
SlurmdSpoolDir=$cluster_directory/%n
SlurmctldPidFile=$cluster_directory/controller.pid
SlurmdPidFile=$cluster_directory/%n.pid
KillWait=1
NodeName=n[1-2] NodeHostname=localhost NodeAddr=127.0.0.1 Port=[17001-17002] CPUs=2
PartitionName=p Nodes=ALL Default=YES
EOF
mungekey -c -k "$cluster_directory/munge.key"
munged --force -S "$cluster_directory/munge.sock" --key-file="$cluster_directory/munge.key" --pid-file="$cluster_directory/munged.pid" \
  --seed-file="$cluster_directory/munged.seed" --log-file="$cluster_directory/munged.log" --origin=127.0.0.1 2>/dev/null
slurmctld -L "$cluster_directory/controller.log"
slurmd -N n1 -L "$cluster_directory/n1.log"
slurmd -N n2 -L "$cluster_directory/n2.log"
for _ in {1..200}; do
  [ "$(sinfo -h -t idle -o %D)" != 2 ] || break
  sleep 0.1
done
