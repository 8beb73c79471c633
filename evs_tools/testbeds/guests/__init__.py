"""The testbed of QEMU guests on DPDK vhost-user ports."""
