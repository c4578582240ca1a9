# The files of a virtual Kubernetes node. The kubelet is added when they become a disk.
ARG BASE
FROM ${BASE}
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      busybox-static containerd containernetworking-plugins iproute2 kdump-tools kmod makedumpfile runc systemd udev
# The kernel is only unpacked, with the modules that are used: installing it would make an initramfs that is slow to boot.
RUN set -eu; cd /tmp; \
    apt-get download "$(apt-cache depends linux-image-amd64 | awk '/Depends/ {print $2}')"; \
    dpkg -x linux-image-*.deb kernel; \
    version=$(ls kernel/lib/modules); depmod -b kernel "$version"; \
    mkdir -p /boot/initramfs/modules /boot/initramfs/dev /boot/initramfs/disk; \
    cp kernel/boot/vmlinuz-* /boot/vmlinuz; cp /bin/busybox /boot/initramfs; \
    modprobe -d /tmp/kernel -S "$version" --show-depends -a \
        virtio_pci virtio_blk virtio_net crc32c_generic ext4 overlay veth i6300esb \
      | awk '$1 == "insmod" && !seen[$2]++ {printf "cp %s /boot/initramfs/modules/%02d.ko\n", $2, n++}' | sh; \
    rm -rf /tmp/* /var/lib/apt/lists/* /var/cache/apt
COPY initramfs-init /boot/initramfs/init
COPY init guest-network guest-shell /sbin/
COPY containerd.toml /etc/containerd/config.toml
COPY cni.conflist /etc/cni/net.d/
COPY kubelet.yaml /etc/
# The crash kernel boots systemd into Debian's own dump service, with the same kernel and initramfs.
COPY guest-network.service guest-shell.service /etc/systemd/system/
RUN systemctl enable guest-network guest-shell && ln -s /bin/systemctl /sbin/reboot \
 && printf '%s\n' KDUMP_KERNEL=/boot/vmlinuz KDUMP_INITRD=/boot/initrd >>/etc/default/kdump-tools
