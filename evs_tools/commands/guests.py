"""evs guests"""

import click


@click.command()
@click.option("--refresh", is_flag=True, help="Fetch Debian's kernel and try KVM again.")
def command(refresh: bool) -> None:
    """Prepare the DPDK testbed's guests, and say how they will run."""
    from evs_tools.testbeds.guests import machine

    if refresh:
        machine.forget()
    best = machine.best()
    click.echo(f"Image:   {best.image}")
    click.echo(f"Testbed: {best.label}")
    if not best.kvm and (fault := machine.kvm_fault(best.image)):
        click.echo(f"No KVM:  {fault}")
    if not best.hugepages:
        pages = machine.HUGEPAGES_MB // 2
        click.echo(f"Hugepages are used if {pages} pages of 2 MB are free (vm.nr_hugepages).")
