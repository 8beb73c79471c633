"""Builds the guests' image, and finds the fastest way to run it that works here."""

import os
import platform
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from evs_tools import cache, paths, process
from evs_tools.errors import EvsError
from evs_tools.progress import working
from evs_tools.testbeds.guests import qemu
from evs_tools.testbeds.guests.qemu import Guest, Machine
from evs_tools.testbeds.hosts import ROLES

SOURCES = paths.bundled("vm-images")
SWITCH_MB = 384
HUGEPAGES_MB = SWITCH_MB + len(ROLES) * qemu.MEMORY_MB
KVM_DEVICE = "/dev/kvm"
KVM_BOOT_SECONDS = 10  # Emulation takes less, so a slower KVM is not worth having.


def image() -> Path:
    """Returns the directory of the guests' kernel and initrd, building them if need be."""
    return _cached(
        f"image-{cache.digest(*sorted(SOURCES.iterdir()))}",
        "Building the guests' image",
        lambda directory: process.run("sh", SOURCES / "build", directory, timeout=None),
    )


def best() -> Machine:
    """Returns a machine under KVM if a guest boots there; or else an emulated one, which resumes
    from a saved boot. $EVS_GUESTS, "kvm" or "emulated", decides instead."""
    choice = os.environ.get("EVS_GUESTS")
    if choice and choice not in ("kvm", "emulated"):
        raise EvsError(f"EVS_GUESTS should be kvm or emulated, not {choice!r}")
    machine, hugepages = Machine(image()), _has_hugepages()
    if choice == "kvm" or (not choice and kvm_fault(machine.image) is None):
        return replace(machine, kvm=True, hugepages=hugepages)

    def save(directory: Path) -> None:
        with Guest(machine) as guest:
            guest.wait_until_ready()
            guest.save(directory / "state")

    saved = _cached(f"boot-{_fingerprint(machine)}", "Booting an emulated guest", save)
    return replace(machine, hugepages=hugepages, state=saved / "state")


def kvm_fault(image: Path) -> str | None:
    """Returns why guests cannot use KVM, or None if they can.

    Only a boot tells: inside some virtual machines /dev/kvm opens, and then the guest hangs."""
    if not os.access(KVM_DEVICE, os.R_OK | os.W_OK):
        return f"there is no {KVM_DEVICE} that this user may open"
    machine = Machine(image, kvm=True)

    def probe(directory: Path) -> None:
        with Guest(machine) as guest:
            try:
                guest.wait_until_ready(KVM_BOOT_SECONDS)
            except EvsError as error:
                (directory / "fault").write_text(str(error))

    name = f"kvm-{cache.digest(platform.release(), _fingerprint(machine))}"
    fault = _cached(name, "Trying KVM", probe) / "fault"
    return fault.read_text() if fault.exists() else None


def forget() -> None:
    """Discards the image, the saved boot and what is known about KVM."""
    with cache.locked(_directory() / ".lock"):
        for entry in _directory().glob("*-*"):
            shutil.rmtree(entry)


def _has_hugepages() -> bool:
    """Returns whether we can have enough pages of 2 MB. Reserving them is up to the owner."""
    try:
        with open(os.memfd_create("probe", os.MFD_HUGETLB | os.MFD_HUGE_2MB), "wb") as memory:
            os.posix_fallocate(memory.fileno(), 0, HUGEPAGES_MB << 20)
    except OSError:
        return False
    return True


def _fingerprint(machine: Machine) -> str:
    binary = os.stat(qemu.program())
    return cache.digest(f"{binary.st_size} {binary.st_mtime}", *map(str, machine.arguments()))


def _directory() -> Path:
    return paths.cache_dir() / "guests"


def _cached(name: str, title: str, make: Callable[[Path], object]) -> Path:
    """Returns the cache's directory `name`, which `make` fills the first time."""
    entry = _directory() / name
    if not cache.use(entry):
        with cache.locked(entry.parent / ".lock"):
            if not entry.exists():
                with working(title), tempfile.TemporaryDirectory(dir=entry.parent) as scratch:
                    (staged := Path(scratch, name)).mkdir()
                    make(staged)
                    staged.rename(entry)
                cache.prune(entry.parent, f"{name.partition('-')[0]}-*", keep=1)
    return entry
