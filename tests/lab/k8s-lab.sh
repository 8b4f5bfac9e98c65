#!/bin/bash
# A real one-node Kubernetes (and one sshd host) for tests, with no registry and no network.
#
#   k8s-lab.sh install          Debian packages, and Kubernetes + etcd from conda-forge (by micromamba)
#   k8s-lab.sh check            exit 0 if the lab can run here, else say why not
#   k8s-lab.sh up [DIR]         start; prints DIR (default: a new one) on stdout, progress on stderr
#   k8s-lab.sh run DIR CMD...   run CMD in the lab's network, where kubectl and `ssh host1` work
#   k8s-lab.sh image DIR NAME [FILE[=DEST]]...
#                               load localhost/NAME:lab: the glibc image, these files and their libraries
#   k8s-lab.sh down DIR         stop everything and delete DIR (LAB_KEEP=1 keeps it)
#
# Images: localhost/glibc:lab (busybox, glibc and libgcc_s), localhost/busybox:lab (no C library) and
# localhost/pause:lab (no shell). After `up`, DIR/bin/kubectl and DIR/bin/ssh work from outside the lab.
# Everything runs in private net, mount, pid, uts, ipc and cgroup namespaces. There is no default
# route, and no interface leads out. Needs root and cgroup v1.
set -euo pipefail
# shellcheck source=tests/lab/common.sh
. "$(dirname "$(readlink -f "$0")")/common.sh"

TOOLS=${K8SLAB_TOOLS:-$CACHE_HOME/kubernetes}
PACKAGES=(busybox-static iproute2 openssl openssh-client gcc libc6-dev iperf3)
SERVERS=(containerd runc containernetworking-plugins openssh-server)
# Debian's containerd is old beside this Kubernetes: run the tier before raising the version.
CONDA_PACKAGES=(kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16)
NODE=lab-node
POD_NET=192.0.2 # documentation ranges (RFC 5737); they exist only inside the lab
SSH_NET=198.51.100

need_machine() {
  need_namespaces
  grep -q ' /sys/fs/cgroup/[^ ]* cgroup ' /proc/mounts || die "needs cgroup v1 or hybrid; this machine has only v2"
}

cmd_install() {
  need_machine
  install_conda "$TOOLS" "${CONDA_PACKAGES[@]}"
  get_packages
}

cmd_check() {
  need_machine
  [[ -f $TOOLS/.specs ]] || command -v micromamba >/dev/null ||
    die "micromamba is not installed; it is needed to get Kubernetes from conda-forge"
  [[ -f $TOOLS/.specs ]] || die "no Kubernetes in $TOOLS (run '$0 install')"
  need_packages
}

# NAME ROOTFS: a one-layer image archive, localhost/NAME:lab, for `ctr images import`.
pack_image() {
  local d=$W/images/$1.d
  mkdir -p "$d"
  tar -C "$2" --owner=0 --group=0 -cf "$d/layer.tar" .
  printf '{"architecture":"%s","os":"linux","config":{"Env":["PATH=/usr/local/bin:/usr/bin:/bin"],"Cmd":["/pause"]},"rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}' \
    "$(dpkg --print-architecture)" "$(sha256sum <"$d/layer.tar" | cut -d' ' -f1)" >"$d/config.json"
  printf '[{"Config":"config.json","RepoTags":["localhost/%s:lab"],"Layers":["layer.tar"]}]' "$1" >"$d/manifest.json"
  tar -C "$d" -cf "$W/images/$1.tar" manifest.json config.json layer.tar
}

add_libraries() { # ROOTFS PROGRAM: what the loader would map for it, at the same paths
  local library
  for library in $(ldd "$2" 2>/dev/null | awk '$3 ~ /^\// { print $3 } $1 ~ /^\// { print $1 }'); do
    install -D "$library" "$1$library"
  done
}

make_images() {
  local p=$W/images/pause.root b=$W/images/busybox.root g=$W/images/glibc.root applet libraries
  mkdir -p "$p" "$b"/{bin,etc,tmp}
  gcc -Os -static -s -x c -o "$p/pause" - <<'C'
#include <signal.h>
#include <unistd.h>
static void quit(int sig) { (void)sig; _exit(0); }
int main(void) {
  signal(SIGTERM, quit);
  signal(SIGINT, quit);
  signal(SIGCHLD, SIG_IGN);
  for (;;) pause();
}
C
  pack_image pause "$p"
  cp /bin/busybox "$b/bin/"
  cp "$p/pause" "$b/"
  for applet in $(/bin/busybox --list); do [ -e "$b/bin/$applet" ] || ln -s busybox "$b/bin/$applet"; done
  chmod 1777 "$b/tmp"
  printf 'root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n' >"$b/etc/passwd"
  printf 'root:x:0:\nnogroup:x:65534:\n' >"$b/etc/group"
  pack_image busybox "$b"
  cp -a "$b" "$g"
  add_libraries "$g" /bin/true
  libraries=/lib/$(gcc -print-multiarch)
  cp -L "$libraries"/{libm.so.6,libdl.so.2,libpthread.so.0,librt.so.1,libgcc_s.so.1} "$g$libraries/"
  pack_image glibc "$g"
}

cmd_image() { # NAME [FILE[=DEST]]...
  local name=$1 root=$W/images/$1.root pid file
  pid=$(running_pid)
  [[ $name =~ ^[a-z0-9-]+$ && ! $name =~ ^(glibc|busybox|pause)$ ]] || die "$name cannot name a new image"
  rm -rf "$root"
  cp -a "$W/images/glibc.root" "$root"
  for file in "${@:2}"; do
    install -D "${file%=*}" "$root/${file##*=}"
    add_libraries "$root" "${file%=*}"
  done
  pack_image "$name" "$root"
  nsenter -t "$pid" --mount --net ctr -n k8s.io images import "$W/images/$name.tar" >/dev/null
}

make_cert() { # NAME SUBJECT
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 -subj "$2" \
    -CA "$W/pki/ca.crt" -CAkey "$W/pki/ca.key" -keyout "$W/pki/$1.key" -out "$W/pki/$1.crt" \
    -addext basicConstraints=CA:FALSE -addext extendedKeyUsage=serverAuth,clientAuth \
    -addext "subjectAltName=IP:127.0.0.1,IP:$POD_NET.1,DNS:$NODE" 2>>"$W/log/pki.log"
}

make_config() {
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 -subj /CN=k8slab-ca \
    -keyout "$W/pki/ca.key" -out "$W/pki/ca.crt" 2>>"$W/log/pki.log"
  make_cert server /CN=k8slab-server
  make_cert admin /O=system:masters/CN=admin
  openssl ecparam -name prime256v1 -genkey -noout -out "$W/pki/sa.key"

  cat >"$W/kubeconfig" <<YAML
apiVersion: v1
kind: Config
current-context: lab
clusters: [{name: lab, cluster: {server: "https://127.0.0.1:6443", certificate-authority: $W/pki/ca.crt}}]
users: [{name: admin, user: {client-certificate: $W/pki/admin.crt, client-key: $W/pki/admin.key}}]
contexts: [{name: lab, context: {cluster: lab, user: admin}}]
YAML

  cat >"$W/containerd.toml" <<TOML
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]  # would create /opt/containerd
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/pause:lab"
  restrict_oom_score_adj = true  # a lower score needs CAP_SYS_RESOURCE
  disable_apparmor = true
  disable_hugetlb_controller = true
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "/usr/lib/cni"
  conf_dir = "$W/cni"
TOML

  # No "routes" and no masquerade: a pod reaches its own /24 and nothing else.
  cat >"$W/cni/10-lab.conflist" <<JSON
{"cniVersion": "1.0.0", "name": "lab", "plugins": [{"type": "bridge", "bridge": "cni0",
  "ipam": {"type": "host-local", "ranges": [[{"subnet": "$POD_NET.0/24", "gateway": "$POD_NET.1"}]]}}]}
JSON

  cat >"$W/kubelet.yaml" <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {x509: {clientCAFile: $W/pki/ca.crt}}
tlsCertFile: $W/pki/server.crt
tlsPrivateKeyFile: $W/pki/server.key
cgroupDriver: cgroupfs
failCgroupV1: false
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
oomScoreAdj: 0
maxOpenFiles: $(ulimit -Hn)
protectKernelDefaults: true  # fail rather than write a machine-wide sysctl
makeIPTablesUtilChains: false
hairpinMode: none
resolvConf: ""
volumePluginDir: /var/lib/kubelet/volume-plugins
evictionHard: {memory.available: "0%", nodefs.available: "0%", nodefs.inodesFree: "0%", imagefs.available: "0%", imagefs.inodesFree: "0%"}
imageGCHighThresholdPercent: 100
YAML

  ssh-keygen -q -t ed25519 -N '' -C lab -f "$W/ssh/host_key"
  ssh-keygen -q -t ed25519 -N '' -C lab -f "$W/ssh/id"
  echo "$SSH_NET.2 $(cat "$W/ssh/host_key.pub")" >"$W/ssh/known_hosts"
  cat >"$W/ssh/sshd_config" <<CONF
ListenAddress $SSH_NET.2
HostKey $W/ssh/host_key
AuthorizedKeysFile $W/ssh/id.pub
AuthenticationMethods publickey
PidFile none
StrictModes no
UsePAM no
MaxStartups 100
SetEnv HOME=$W/ssh/home
CONF
  cat >"$W/ssh/config" <<CONF
Host host1
  HostName $SSH_NET.2
Host *
  User root
  IdentityFile $W/ssh/id
  IdentitiesOnly yes
  IdentityAgent none
  UserKnownHostsFile $W/ssh/known_hosts
  BatchMode yes
CONF

  # llm-d-shaped pods. Each listens on 8000, except "noshell".
  pod() { # NAME ROLE IMAGE COMMAND [CONTAINER_FIELDS [POD_FIELDS]]
    cat <<YAML
---
apiVersion: v1
kind: Pod
metadata: {name: $1, labels: {llm-d.ai/role: $2}}
spec:
  nodeName: $NODE
  terminationGracePeriodSeconds: 1
  automountServiceAccountToken: false
  ${6:-}
  containers:
  - name: main
    image: localhost/$3:lab
    imagePullPolicy: Never
    command: $4
    ${5:-}
YAML
  }
  local serve='[sh, -c, "httpd -p 8000 -h /etc && exec /pause"]'
  {
    pod prefill-0 prefill glibc "$serve"
    pod decode-0 decode glibc "$serve"
    pod hardened decode glibc "$serve" \
      'securityContext: {readOnlyRootFilesystem: true, runAsNonRoot: true, runAsUser: 65534, runAsGroup: 65534, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}'
    pod noshell decode pause '[/pause]'
  } >"$W/pods.yaml"
}

# Joins a new child of the caller's own cgroup in every hierarchy, so the caller's limits still
# apply, then makes the namespaces.
cmd_enter() {
  local type mnt opts key rel dir
  while read -r _ mnt type opts _; do
    case $type in
      cgroup2) rel=$(sed -n 's/^0:://p' /proc/self/cgroup) ;;
      cgroup)
        key=${opts##*,}
        rel=$(awk -F: -v k=",$key," 'index("," $2 ",", k) { print $3 }' /proc/self/cgroup) ;;
      *) continue ;;
    esac
    dir=$mnt${rel%/}/k8slab-$$
    echo "$dir $mnt $type $opts" >>"$W/cgroups"
    mkdir "$dir"
    if [ "$type" = cgroup ] && [ -e "$dir/cpuset.cpus" ]; then
      cat "$dir/../cpuset.cpus" >"$dir/cpuset.cpus"
      cat "$dir/../cpuset.mems" >"$dir/cpuset.mems"
    fi
    echo $$ >"$dir/cgroup.procs"
  done < <(grep ' /sys/fs/cgroup' /proc/mounts)
  exec unshare --net --mount --pid --uts --ipc --cgroup --fork --kill-child "$SELF" _init "$W"
}

cmd_init() {
  local dir mnt type opts kv
  record_init

  mount -t proc proc /proc
  umount -R /sys
  mount -t sysfs -o ro sysfs /sys
  mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
  while read -r dir mnt type opts; do # the lab's subtree now looks like the root
    mkdir -p "$mnt"
    mount -t "$type" -o "$opts" "$type" "$mnt"
  done <"$W/cgroups"
  mount -t tmpfs -o mode=755 tmpfs /run
  mount_servers
  passwd_with_sshd >/run/passwd
  mount --bind /run/passwd /etc/passwd
  mount --bind "$W/var/lib" /var/lib
  mount --bind "$W/var/log" /var/log

  # kubelet wants these machine-wide values. It reads private stand-ins; the real ones stay.
  for kv in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    echo "${kv#*=}" >"/run/sysctl.${kv//[\/=]/.}"
    mount --bind -o ro "/run/sysctl.${kv//[\/=]/.}" "/proc/sys/${kv%=*}"
  done
  mount --make-rshared / # shared within the lab only: unshare made everything private first

  hostname $NODE
  ip link set lo up
  ip link add cni0 address 02:00:00:00:00:01 type bridge
  ip addr add $POD_NET.1/24 dev cni0
  ip link set cni0 up

  ip netns add host1
  ip link add to-host1 type veth peer name eth0 netns host1
  ip addr add $SSH_NET.1/24 dev to-host1
  ip link set to-host1 up
  ip -n host1 addr add $SSH_NET.2/24 dev eth0
  ip -n host1 link set eth0 up
  ip -n host1 link set lo up
  mkdir /run/sshd

  local kubectl=(kubectl --kubeconfig "$W/kubeconfig" --request-timeout 10s) image
  start_daemon sshd ip netns exec host1 /usr/sbin/sshd -D -e -f "$W/ssh/sshd_config"
  start_daemon etcd etcd --data-dir /run/etcd --listen-client-urls http://127.0.0.1:2379 \
    --advertise-client-urls http://127.0.0.1:2379 --listen-peer-urls http://127.0.0.1:2380 \
    --initial-advertise-peer-urls http://127.0.0.1:2380 --initial-cluster default=http://127.0.0.1:2380
  start_daemon containerd containerd --config "$W/containerd.toml"
  start_daemon apiserver kube-apiserver --etcd-servers http://127.0.0.1:2379 \
    --advertise-address $POD_NET.1 --service-cluster-ip-range 203.0.113.0/24 \
    --tls-cert-file "$W/pki/server.crt" --tls-private-key-file "$W/pki/server.key" \
    --client-ca-file "$W/pki/ca.crt" --authorization-mode RBAC \
    --service-account-issuer k8slab --service-account-key-file "$W/pki/sa.key" \
    --service-account-signing-key-file "$W/pki/sa.key" \
    --kubelet-client-certificate "$W/pki/admin.crt" --kubelet-client-key "$W/pki/admin.key" \
    --kubelet-certificate-authority "$W/pki/ca.crt" --kubelet-preferred-address-types InternalIP
  wait_for 60 containerd test -S /run/containerd/containerd.sock
  for image in "$W"/images/*.tar; do ctr -n k8s.io images import "$image"; done
  wait_for 240 apiserver "${kubectl[@]}" get --raw /readyz
  start_daemon kubelet kubelet --config "$W/kubelet.yaml" --kubeconfig "$W/kubeconfig" --node-ip $POD_NET.1
  start_daemon controller-manager kube-controller-manager --kubeconfig "$W/kubeconfig" --leader-elect=false \
    --secure-port 0 --root-ca-file "$W/pki/ca.crt" --service-account-private-key-file "$W/pki/sa.key" \
    --flex-volume-plugin-dir /var/lib/kubelet/volume-plugins
  start_daemon scheduler kube-scheduler --kubeconfig "$W/kubeconfig" --leader-elect=false --secure-port 0
  touch "$W/started"
  wait # bash also reaps the orphans that containerd's shims become
}

# exec keeps the pid, so a signal sent to a wrapper reaches the real program.
make_wrappers() {
  ln -s "/proc/$(running_pid)/ns/net" "$W/netns"
  cat >"$W/bin/kubectl" <<SH
#!/bin/sh
[ -z "\$K8SLAB_CALLS" ] || printf '%s\\n' "\$(printf %s "\$*" | tr '\\n' ' ')" >>"\$K8SLAB_CALLS"
export KUBECONFIG=$W/kubeconfig KUBECACHEDIR=$W/home/cache
exec nsenter --net=$W/netns $W/tools/bin/kubectl "\$@"
SH
  cat >"$W/bin/ssh" <<SH
#!/bin/sh
exec nsenter --net=$W/netns /usr/bin/ssh -F $W/ssh/config "\$@"
SH
  chmod +x "$W"/bin/*
}

cmd_up() {
  cmd_check
  make_lab_dir "$1"
  chmod 700 "$W"
  mkdir -p "$W"/{bin,cni,home,images,pki,ssh/home,var/lib,var/log}
  ln -s "$(realpath "$TOOLS")" "$W/tools"
  stop_on_failure
  make_images
  make_config

  # A clean environment: no proxy setting or cloud credential reaches the lab.
  setsid -f env -i HOME="$W/home" PATH="$W/tools/bin:/usr/sbin:/usr/bin:/sbin:/bin" \
    "$SELF" _enter "$W" </dev/null >"$W/log/init.log" 2>&1
  wait_for 300 "API server ready" test -e "$W/started"
  make_wrappers

  local k=$W/bin/kubectl
  wait_for 120 "node Ready" "$k" wait --for=condition=Ready node/$NODE --timeout=5s
  wait_for 120 "default service account" "$k" get serviceaccount default
  "$k" apply -f "$W/pods.yaml" >/dev/null
  wait_for 120 "pods Ready" "$k" wait --for=condition=Ready pod --all --timeout=5s
  wait_for 60 "kubectl exec works" "$k" exec prefill-0 -- true
  wait_for 60 "ssh works" "$W/bin/ssh" -n host1 true
  trap - EXIT
  echo "$W"
}

cmd_run() {
  local pid
  pid=$(running_pid)
  KUBECONFIG=$W/kubeconfig PATH=$W/bin:$PATH exec nsenter -t "$pid" --net "$@"
}

cmd_down() {
  local dir try
  stop_init
  if [[ -f $W/cgroups ]]; then
    while read -r dir _; do # a cgroup can be removed only once its processes are gone
      for try in $(seq 600); do
        [[ -d $dir ]] || break
        find "$dir" -depth -type d -exec rmdir {} + 2>/dev/null || sleep 0.1
      done
      [[ ! -d $dir ]] || die "could not remove $dir after $try tries"
    done <"$W/cgroups"
  fi
  rm -f "$W/netns"
  remove_lab_dir
}

case ${1:-} in
  install) cmd_install ;;
  check) cmd_check ;;
  up) cmd_up "${2:-}" ;;
  run) W=$(realpath -m "${2:?usage: run DIR CMD...}"); cmd_run "${@:3}" ;;
  image) W=$(realpath -m "${2:?usage: image DIR NAME FILE...}"); cmd_image "${3:?no NAME}" "${@:4}" ;;
  down) W=$(realpath -m "${2:?usage: down DIR}"); cmd_down ;;
  _enter) W=$2; cmd_enter ;;
  _init) W=$2; cmd_init ;;
  *) usage ;;
esac
