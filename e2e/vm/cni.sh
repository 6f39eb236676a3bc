#!/bin/busybox sh
# The guest's network plugin: a veth pair for each pod, with an address in 127.1.0.0/16.
# The runtime also calls it for the pod's lo, which the call for eth0 sets up.
set -e
cat > /dev/null
if [ "$CNI_COMMAND $CNI_IFNAME" != "ADD eth0" ]; then
    echo '{"cniVersion": "0.3.1", "supportedVersions": ["0.3.1"]}'
    exit
fi
link=v$(echo "$CNI_CONTAINERID" | cut -c1-12)
/usr/bin/ip link add "$link" up type veth peer name eth0 netns "$CNI_NETNS"
index=$(cat "/sys/class/net/$link/ifindex")
address=127.1.$((index / 256)).$((index % 256))
/usr/bin/ip route add "$address" dev "$link" src 127.0.0.2
nsenter "-n$CNI_NETNS" sh -ec "
    echo 1 > /proc/sys/net/ipv4/conf/all/route_localnet
    /usr/bin/ip -batch - <<END
link set lo up
link set eth0 up
address add $address/32 dev eth0
address delete 127.0.0.1/8 dev lo
address add 127.0.0.1/32 dev lo
route add 127.0.0.0/8 dev eth0 src $address
END"
echo '{"cniVersion": "0.3.1", "interfaces": [{"name": "eth0", "sandbox": "'"$CNI_NETNS"'"}],
       "ips": [{"version": "4", "interface": 0, "address": "'"$address"'/32"}]}'
