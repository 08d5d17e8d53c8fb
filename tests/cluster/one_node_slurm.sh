#!/usr/bin/env bash
# Starts a one-node Slurm, runs the starter study through it, cancels a job, resumes, and compares with a local run.
# Needs root, `aerofit` with its `slurm` extra on PATH, and Debian's slurmctld, slurmd, slurm-client, munge, iproute2.
# It works in network, mount and process namespaces of its own, so it leaves the machine as it was.
set -euo pipefail

if [ "${1:-}" != inside ]; then
    work=$(mktemp -d)
    chmod 755 "$work"
    trap 'rm -rf "$work"' EXIT
    unshare --net --mount --pid --fork --mount-proc --kill-child bash "$0" inside "$work"
    exit
fi
cd "$2"

ip link set lo up
ip address add 127.0.0.2/8 dev lo  # name lookup fails on a host whose only address is 127.0.0.1
mount -t tmpfs none /run
mount -t tmpfs none /etc/slurm  # the job-step plugin drops SLURM_CONF, so the config must be at its default place
mkdir -p /run/munge state spool
cat >/etc/slurm/slurm.conf <<EOF
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool
SlurmctldLogFile=$PWD/slurmctld.log
SlurmdLogFile=$PWD/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SlurmdParameters=config_overrides
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SchedulerParameters=batch_sched_delay=0
MinJobAge=600
NodeName=$(hostname -s) NodeAddr=127.0.0.1 CPUs=2 RealMemory=12000
PartitionName=main Nodes=ALL Default=YES State=UP
EOF
mungekey --create --keyfile munge.key
munged --force --key-file munge.key --log-file munged.log --seed-file munged.seed
slurmctld
slurmd
for _ in $(seq 30); do
    [ "$(sinfo --noheader --format %T)" = idle ] && break
    sleep 1
done

# Short trainings: this checks the plumbing.
short=(--config "field={vae: {steps: 50}, adapter: {steps: 10}, default: {steps: 5}}" "flutter={paper: {steps: 300}, default: {steps: 150}}")
slurm=(--profile profiles/slurm --slurm-status-command squeue --slurm-init-seconds-before-status-checks 2 --seconds-between-status-checks 2 --latency-wait 5)
aerofit init local
aerofit init cluster
(cd local && aerofit run --cores 2 "${short[@]}")

cd cluster
aerofit run "${slurm[@]}" --retries 0 --keep-going "${short[@]}" &
workflow=$!
until job=$(squeue --noheader --states RUNNING --format "%i %k" | awk '/train_default_rom/ {print $1}') && [ -n "$job" ]; do
    kill -0 "$workflow"
    sleep 0.5
done
sleep 4
scancel "$job"
if wait "$workflow"; then
    echo "The run succeeded although a job was cancelled." >&2
    exit 1
fi
[ ! -e results/flutter/models/default.npz ]
aerofit run "${slurm[@]}" "${short[@]}"

diff --recursive --exclude '.*' results ../local/results
echo "Slurm and the local run gave identical files: $(find results -type f ! -name '.*' | wc -l)."
