#!/bin/bash
# A real Slurm cluster of two nodes, for tests.
#
#   slurm-lab.sh install         Debian's slurmctld, slurmd and munge, unpacked into the user's cache
#   slurm-lab.sh check           exit 0 if the lab can run here, else say why not
#   slurm-lab.sh up              start; prints the lab's directory
#   slurm-lab.sh run DIR CMD...  run CMD on the login node; there `salloc -N2 CMD` works
#   slurm-lab.sh down DIR        stop everything and delete DIR (LAB_KEEP=1 keeps it)
#
# The nodes node1 and node2 (198.51.100.N) have their own network and host name, and share this machine's
# files, as nodes share a home. The lab has its own slurm.conf and munge key, and no way out. Needs root.
set -euo pipefail
# shellcheck source=tests/lab/common.sh
. "$(dirname "$(readlink -f "$0")")/common.sh"

PACKAGES=(iproute2)
SERVERS=(slurmctld slurmd slurm-client slurm-wlm-basic-plugins munge)
NET=198.51.100

cmd_install() {
  local program
  need_namespaces
  get_packages
  # Debian 12's packages leave these links to their scripts.
  for program in "$UNPACKED"/usr/sbin/slurm*-wlm; do
    [[ ! -e $program ]] || ln -sfn "${program##*/}" "${program%-wlm}"
  done
}

cmd_check() {
  need_namespaces
  need_packages
}

make_config() {
  mkdir -p "$W"/{slurm,state,home}
  printf '127.0.0.1 localhost\n%s.254 login\n%s.1 node1\n%s.2 node2\n' $NET $NET $NET >"$W/hosts"
  echo CgroupPlugin=cgroup/v1 >"$W/slurm/cgroup.conf" # never used, but v2 would look for systemd
  echo 'Name=gpu File=/run/gpu[0-7]' >"$W/slurm/gres.conf"
  cat >"$W/slurm/slurm.conf" <<CONF
ClusterName=lab
SlurmctldHost=login
SlurmUser=root
StateSaveLocation=$W/state
SlurmdSpoolDir=$W/state/%n
SlurmdPidFile=/run/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
MessageTimeout=60
PropagateResourceLimits=NONE
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
ReturnToService=2
GresTypes=gpu
NodeName=node[1-2] CPUs=2 Gres=gpu:8
PartitionName=lab Nodes=ALL Default=YES State=UP
CONF
}

start_node() {
  local node=node$1
  ip netns add "$node"
  ip link add "to-$node" master lan up type veth peer name eth0 netns "$node"
  ip -n "$node" addr add "$NET.$1/24" dev eth0
  ip -n "$node" link set eth0 up
  ip -n "$node" link set lo up
  start_daemon "$node" ip netns exec "$node" unshare --uts sh -c "hostname $node && exec slurmd -D"
}

cmd_init() {
  local gpu
  record_init
  mount -t proc proc /proc
  mount -t tmpfs -o mode=755 tmpfs /run
  mount_servers
  export SLURM_CONF=$W/slurm/slurm.conf
  mount --bind "$W/hosts" /etc/hosts
  hostname login
  ip link set lo up
  ip link add lan address 02:00:00:00:00:01 up type bridge
  ip addr add $NET.254/24 dev lan

  for gpu in /run/gpu{0..7}; do ln -s /dev/null "$gpu"; done # enough for Slurm to hand them out
  mkdir /run/munge
  mungekey --create --keyfile /run/munge/key
  start_daemon munged munged --foreground --key-file /run/munge/key --seed-file /run/munge/seed
  wait_for 60 munged munge --no-input
  start_daemon slurmctld slurmctld -D
  start_node 1
  start_node 2
  touch "$W/started"
  wait
}

nodes_idle() { [[ $("$SELF" run "$W" sinfo --noheader --format '%D %T') == "2 idle" ]]; }

cmd_up() {
  cmd_check
  make_lab_dir ""
  stop_on_failure
  make_config
  setsid -f env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME="$W/home" \
    unshare --net --mount --pid --uts --ipc --fork --kill-child "$SELF" _init "$W" \
    </dev/null >"$W/log/init.log" 2>&1
  wait_for 120 "daemons started" test -e "$W/started"
  wait_for 120 "nodes idle" nodes_idle
  trap - EXIT
  echo "$W"
}

cmd_run() {
  local pid
  pid=$(running_pid)
  HOME=$W/home SLURM_CONF=$W/slurm/slurm.conf exec nsenter -t "$pid" --net --mount --uts --pid env --chdir "$PWD" "$@"
}

cmd_down() {
  stop_init
  remove_lab_dir
}

dispatch "$@"
