#!/usr/bin/env bash
# A whole cluster of one node, without Docker: etcd, the API server, the controllers, the
# scheduler, a kubelet, kube-proxy and containerd.
#
#   node.sh run COMMAND...   starts a cluster, runs the command with POSTERN_TEST_* set, and removes the cluster
#   node.sh up DIR           starts one that stays; DIR/env then holds those variables
#   node.sh load DIR ARCHIVE | reboot DIR | down DIR
#
# It runs under unprivileged ids in new user, mount, PID and network namespaces, so it has
# no route out and can change none of the machine's cgroups or kernel settings. Handing out
# those ids takes root. There is no cluster DNS, NetworkPolicy or memory limit.
set -euo pipefail
self=$(realpath "$0") first_id=100000 node_ip=10.200.0.1

await() {
  for _ in $(seq 600); do
    "$@" &>/dev/null && return 0 # in a trap, a bare return gives the failed command's status
    sleep 0.3
  done
  echo "node.sh: never true: $*; the logs are in $dir" >&2
  return 1
}

check_machine() {
  [ "$(id -u)" = 0 ] || { echo "node.sh needs root; or name a cluster of your own: see docs/install.md" >&2; exit 1; }
  for program in containerd ctr runc nft iptables ip socat gcc openssl /usr/lib/cni/bridge; do
    PATH=/usr/sbin:/usr/bin command -v $program >/dev/null || { echo "node.sh needs $program: .ci/run lists Debian's packages" >&2; exit 1; }
  done
}

start_node() {
  rm -f "$dir"/{ready,wants-ids,api.sock}
  setsid setpriv --reuid $first_id --regid $first_id --clear-groups env -i PATH="$dir/bin:/usr/sbin:/usr/bin" HOME="$dir" \
    unshare --user --keep-caps "$dir/node.sh" await-ids "$dir" </dev/null &>>"$dir/node.log" &
  echo $! >"$dir/node.pid"
  await test -e "$dir/wants-ids"
  for map in uid_map gid_map; do echo "0 $first_id 70000" >"/proc/$!/$map"; done
  await test -e "$dir/ready"
}

# Killing the first process of the PID namespace ends everything in it.
stop_node() {
  [ -e "$dir/node.pid" ] || return 0
  local first
  first=$(pgrep -P "$(cat "$dir/node.pid")") && kill -9 "$first" && await test ! -e "/proc/$first/ns/net"
  rm "$dir/node.pid"
}

kubeconfig() { # SERVER USER
  cat <<EOF
---
{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
  users: [{name: u, user: {token: "$(cat "$dir/$2.token")"}}],
  clusters: [{name: c, cluster: {server: "https://$1", tls-server-name: $node_ip, certificate-authority: "$dir/certs/apiserver.crt"}}]}
EOF
}

up() {
  check_machine
  mkdir -p "$dir/bin"
  install -m 755 "$self" "$dir/node.sh"
  cp -L "${KUBEBUILDER_ASSETS:?run this through make}"/{etcd,kubelet,kubectl,kube-{apiserver,controller-manager,scheduler,proxy}} "$dir/bin"
  openssl ecparam -name prime256v1 -genkey -noout -out "$dir/sa.key"
  while read -r user identity; do
    echo "$(openssl rand -hex 16 | tee "$dir/$user.token"),$identity"
    kubeconfig $node_ip:6443 "$user" >"$dir/$user.kubeconfig"
  done >"$dir/tokens.csv" <<EOF
admin admin,1,system:masters
node system:node:node,2,system:nodes
controllers system:kube-controller-manager,3
scheduler system:kube-scheduler,4
EOF
  chown -R $first_id:$first_id "$dir"
  start_node

  # The only way in is a loopback port, through a socket file, to the API server.
  local port=$((12000 + RANDOM % 7000))
  while [ -n "$(ss -Htan "sport = :$port")" ]; do port=$((port + 1)); done
  socat "TCP-LISTEN:$port,bind=127.0.0.1,fork,backlog=256,nodelay" "UNIX-CONNECT:$dir/api.sock" </dev/null &>"$dir/socat.log" &
  echo $! >"$dir/socat.pid"
  kubeconfig 127.0.0.1:$port admin | install -m 600 /dev/stdin "$dir/kubeconfig"
  await "$dir/bin/kubectl" --kubeconfig "$dir/kubeconfig" --cache-dir "$dir/cache" get --raw /readyz
  printf 'export POSTERN_TEST_%s=%q\n' KUBECONFIG "$dir/kubeconfig" LOAD_IMAGE "'$self' load $dir" REBOOT "'$self' reboot $dir" >"$dir/env"
}

down() {
  stop_node
  [ ! -e "$dir/socat.pid" ] || kill "$(cat "$dir/socat.pid")"
  rm -rf "$dir"/{socat.pid,bin,containerd,etcd-data}
}

start_containerd() {
  mkdir -p cni pause
  cat >cni/10-bridge.conflist <<EOF
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0", "hairpinMode": true,
  "ipam": {"type": "host-local", "ranges": [[{"subnet": "10.200.0.0/24", "gateway": "$node_ip"}]], "routes": [{"dst": "0.0.0.0/0"}]}}]}
EOF
  cat >containerd.toml <<EOF
version = 2
root = "$dir/containerd"
grpc.address = "$CONTAINERD_ADDRESS"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "postern.test/pause:1"
disable_cgroup = true
disable_apparmor = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true
cni = {bin_dir = "/usr/lib/cni", conf_dir = "$dir/cni"}
EOF
  containerd --config containerd.toml &>>containerd.log &
  # The sandbox image is one static program that waits.
  cd pause
  echo 'int pause(void); void _exit(int); void *signal(int, void (*)(int)); int main() { signal(15, _exit); for (;;) pause(); }' | gcc -w -static -x c -o pause -
  tar cf layer.tar pause
  printf '{"architecture": "%s", "os": "linux", "config": {"Entrypoint": ["/pause"], "User": "65535"}, "rootfs": {"type": "layers", "diff_ids": ["sha256:%s"]}}' \
    "$(uname -m)" "$(sha256sum <layer.tar | cut -c-64)" >config.json
  echo '[{"Config": "config.json", "RepoTags": ["postern.test/pause:1"], "Layers": ["layer.tar"]}]' >manifest.json
  await ctr version
  tar c manifest.json config.json layer.tar | ctr images import -
  cd ..
}

start_kubernetes() {
  etcd --data-dir etcd-data --unsafe-no-fsync &>>etcd.log &
  kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address $node_ip --cert-dir certs --token-auth-file tokens.csv \
    --authorization-mode Node,RBAC --enable-admission-plugins NodeRestriction --allow-privileged --service-cluster-ip-range 10.96.0.0/16 \
    --service-account-issuer https://kubernetes.default.svc --service-account-key-file sa.key --service-account-signing-key-file sa.key \
    --kubelet-preferred-address-types InternalIP &>>apiserver.log &
  await kubectl get --raw /readyz
  kube-controller-manager --kubeconfig controllers.kubeconfig --leader-elect=false --use-service-account-credentials --root-ca-file certs/apiserver.crt \
    --service-account-private-key-file sa.key --flex-volume-plugin-dir "$dir/flex" &>>controllers.log &
  kube-scheduler --kubeconfig scheduler.kubeconfig --leader-elect=false &>>scheduler.log &
  kube-proxy --kubeconfig "$KUBECONFIG" --proxy-mode nftables --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 \
    --conntrack-tcp-timeout-close-wait 0 --oom-score-adj 0 &>>proxy.log &
  # Without cgroups, the kubelet's code for resizing Pods can crash it.
  cat >kubelet.yaml <<EOF
---
{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, containerRuntimeEndpoint: "unix://$CONTAINERD_ADDRESS",
  featureGates: {KubeletInUserNamespace: true, InPlacePodVerticalScaling: false}, cgroupsPerQOS: false, enforceNodeAllocatable: [], failSwapOn: false, resolvConf: "",
  localStorageCapacityIsolation: false, imageGCHighThresholdPercent: 100, evictionHard: {memory.available: 1Mi}, volumePluginDir: "$dir/flex",
  authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}, authorization: {mode: AlwaysAllow}}
EOF
  kubelet --config kubelet.yaml --kubeconfig node.kubeconfig --node-ip $node_ip &>>kubelet.log &
  await kubectl wait --for condition=Ready node/node --timeout 1s
}

# This is the first process inside the namespaces.
boot() {
  export KUBECONFIG=$dir/admin.kubeconfig CONTAINERD_ADDRESS=$dir/containerd.sock CONTAINERD_NAMESPACE=k8s.io
  cd "$dir"
  hostname node
  mount --make-rshared /
  for folder in /run /var/log /var/lib /opt; do mount -t tmpfs tmpfs $folder; done
  ip link set lo up
  ip link add cni0 type bridge
  ip address add $node_ip/24 dev cni0
  ip link set cni0 up
  ip route add 10.96.0.0/16 dev cni0
  sysctl -q net.ipv4.ip_forward=1
  socat UNIX-LISTEN:api.sock,fork,backlog=256 TCP:$node_ip:6443,nodelay &>>socat-inside.log &
  start_containerd
  start_kubernetes
  touch ready
  wait
}

verb=${1:-} && shift
if [ "$verb" = run ]; then
  dir=$(mktemp -d /tmp/postern-node-XXXXXX) # not $TMPDIR, which other ids may be unable to enter
  trap 'status=$?; down; [ $status = 0 ] && rm -rf "$dir" || echo "the logs of the cluster are in $dir" >&2' EXIT
  up
  source "$dir/env"
  "$@"
  exit
fi
dir=$(realpath -m "${1:?usage: see the top of $0}")
case $verb in
up | down | boot) "$verb" ;;
reboot) stop_node && start_node ;;
load)
  nsenter --target "$(pgrep -P "$(cat "$dir/node.pid")")" --user --mount --net --pid \
    /usr/bin/ctr --address "$dir/containerd.sock" --namespace k8s.io images import - <"$2"
  ;;
await-ids)
  touch "$dir/wants-ids"
  await grep -q . /proc/self/gid_map
  exec unshare --mount --net --uts --ipc --pid --fork --kill-child --mount-proc "$0" boot "$dir"
  ;;
*) echo "usage: see the top of $0" >&2 && exit 2 ;;
esac
