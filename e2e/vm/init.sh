#!/bin/busybox sh
# The guest's first process.
[ $$ = 1 ] || { echo "this runs only as the guest's init" >&2; exit 1; }
export PATH=/opt/shim/bin:/usr/local/bin:/usr/sbin:/usr/bin HOME=/root KUBE_BIN=/usr/bin GRPC_VERBOSITY=NONE GOGC=400
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t tmpfs tmpfs /run
mount -t devtmpfs dev /dev
mount --make-rshared /
# All but the pods stay on the reserved CPU.
echo +cpuset > /sys/fs/cgroup/cgroup.subtree_control
mkdir /sys/fs/cgroup/system
echo 0 > /sys/fs/cgroup/system/cpuset.cpus
echo $$ > /sys/fs/cgroup/system/cgroup.procs
modprobe -a overlay veth
hostname node
echo 0123456789abcdef0123456789abcdef > /etc/machine-id
echo 127.0.0.1 localhost > /etc/hosts
touch /etc/resolv.conf

# Every address lies in 127.0.0.0/8. The node keeps 127.0.*.* and the API server's Service; pods get 127.1.*.*.
ip link set lo up
ip address replace 127.96.0.1/32 dev lo
ip address delete 127.0.0.1/8 dev lo
ip address add 127.0.0.1/16 dev lo
echo 1 > /proc/sys/net/ipv4/conf/all/route_localnet

cd /project
python -m pytest -vvs --noconftest --tb=short --no-summary --color=no -p e2e.vm.progress e2e/vm/scenarios.py &&
    touch /var/log/passed
sync
busybox poweroff -f
