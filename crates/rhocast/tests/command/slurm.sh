#!/bin/sh
# Starts a Slurm of two nodes, each one core of two threads, and runs four plans on it. The test
# starts this in namespaces of its own, whose network has only the loopback device, and whose
# processes all end with this script.
# The shell must be their first process, since it has to reap the orphans of each job step.
set -eu
[ "$(ip -o link show | grep -cv ' lo:\|DOWN')" = 0 ] || { echo "this network is not private" >&2; exit 1; }
ip link set lo up
ip addr add 127.0.0.2/8 dev lo

d=$PWD/slurm host=$(hostname -s)
mkdir -p "$d/state" "$d/spool/n1" "$d/spool/n2"
trap '[ $? = 0 ] || tail -n 20 "$d"/*.log ./*.out >&2' EXIT
export SLURM_CONF="$d/slurm.conf"
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=$d/munge.sock
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
StateSaveLocation=$d/state
SlurmdSpoolDir=$d/spool/%n
SlurmctldPidFile=$d/controller.pid
SlurmdPidFile=$d/%n.pid
NodeName=n1 NodeHostname=$host NodeAddr=127.0.0.1 Port=17001 CoresPerSocket=1 ThreadsPerCore=2
NodeName=n2 NodeHostname=$host NodeAddr=127.0.0.1 Port=17002 CoresPerSocket=1 ThreadsPerCore=2
PartitionName=all Nodes=ALL Default=YES State=UP
END

(umask 077 && head -c 64 /dev/urandom >"$d/munge.key")
munged --foreground --force --key-file="$d/munge.key" --socket="$d/munge.sock" \
  --pid-file="$d/munge.pid" --seed-file="$d/munge.seed" >"$d/munge.log" 2>&1 &
until [ -S "$d/munge.sock" ]; do sleep 0.05; done
slurmctld -D -c >"$d/controller.log" 2>&1 &
for node in n1 n2; do slurmd -D -N $node >"$d/$node.log" 2>&1 & done
until [ "$(sinfo -h -t idle -o %D 2>/dev/null)" = 2 ]; do sleep 0.1; done

job=$(sbatch --parsable job.sbatch)
sbatch unpacked/sent.sbatch
sbatch --array=0-1 --wrap 'rhocast work array.json'
until [ -z "$(squeue -h)" ]; do sleep 0.1; done
srun --nodes=2 sh -c 'echo "$SLURMD_NODENAME" >"$SLURM_PROCID.node" && rhocast work step.json'
echo "nodes: $(cat 0.node) $(cat 1.node)"
echo "the job had $(squeue -h -t all -j "$job" -o %D) nodes"
srun --nodes=1 --ntasks=2 --mpi=pmi2 rhocast work gpus.json --device cuda:rank 2>&1 || true
cat ./*.out
