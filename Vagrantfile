# A Debian 12 machine with EVS built in /vagrant.  See docs/install.md.

CPUS = 4
MEMORY_MB = 6144

Vagrant.configure("2") do |config|
  config.vm.box = "debian/bookworm64"
  config.vm.hostname = "evs"

  # A copy, because a virtual environment needs symbolic links and must not be
  # shared with the host.  Excluded files also survive `vagrant rsync`.
  config.vm.synced_folder ".", "/vagrant", type: "rsync",
    rsync__exclude: [".git/", ".venv/", "__pycache__/", "/results/"]

  config.vm.provider :libvirt do |libvirt|
    libvirt.cpus = CPUS
    libvirt.memory = MEMORY_MB
    libvirt.cpu_mode = "host-passthrough" # For AVX2, and for KVM in the DPDK testbed.
  end

  config.vm.provider :virtualbox do |virtualbox|
    virtualbox.cpus = CPUS
    virtualbox.memory = MEMORY_MB
  end

  config.vm.provision "make", type: "shell",
    inline: "apt-get -q update && apt-get -q -y install --no-install-recommends make"

  { "build" => "once", "demo" => "once", "test" => "never" }.each do |target, run|
    config.vm.provision target, type: "shell", run: run, privileged: false,
      inline: "cd /vagrant && make #{target}"
  end
end
