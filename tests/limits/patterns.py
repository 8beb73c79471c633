"""The limits on pattern sets and their files."""

from ryu_app.patterns.files import read_set
from tests.limits.table import check, refusal


def ids_rule(ports="any", message="", sid=1):
    return f'alert tcp any any -> any {ports} (msg:"{message}"; content:"needle"; sid:{sid};)'


@refusal("A pattern file", slow="all")
def pattern_file(lab, n):
    lab.patterns("needle\n".ljust(n))


@refusal("A pattern file", slow="taken", valid=False)
def pattern_file_for_the_command(lab, n):
    lab.evs("scan", "--patterns", path := lab.file("needle\n", n), path)


@refusal("Lines of a pattern file", slow="taken")
def lines(lab, n):
    lab.patterns("needle" + "\r\n" * n)


@refusal("Semicolons in a pattern file")
def semicolons(lab, n):
    lab.patterns(f"{ids_rule()}\n#{';' * (n - 3)}")


@refusal("Rules in a file, covered or not", slow="all")
def rules_in_a_file(lab, n):
    lab.patterns(ids_rule() + "\npass ip (a;)" * (n - 1))


@refusal("Variables in a file")
def variables(lab, n):
    lab.patterns("".join(f"portvar V{number} 80\n" for number in range(n)) + ids_rule())


@refusal("Signatures in a set", slow="taken")
def signatures(lab, n):
    lab.patterns("".join(f"needle{number}\n" for number in range(n)))


@refusal("Distinct patterns in a set", slow="all")
def distinct_patterns(lab, n):
    text = "".join(f'content:"needle{i}";' + "\n" * (i % 50 == 0) for i in range(n))
    lab.patterns(text)


@refusal("A pattern in a list")
def pattern(lab, n):
    lab.patterns("x" * n)


@refusal("Contents on a line of a list")
def contents(lab, n):
    lab.patterns("".join(f'content:"needle{number}";' for number in range(n)))


def _covered_up_to(lab, n, make):
    report = lab.patterns(f"{make(n, 1)}\n{make(n + 1, 2)}")
    [left_out] = report["uncovered"]
    assert (report["signatures"], left_out["sid"]) == (1, 2)
    assert f" {n:,} " in left_out["reason"]


@check("An IDS rule")
def rule_length(lab, n):
    spare = len(ids_rule())
    _covered_up_to(lab, n, lambda size, sid: ids_rule(message="m" * (size - spare), sid=sid))


@check("Nesting of port lists, negations and variables")
def port_nesting(lab, n):
    _covered_up_to(lab, n, lambda depth, sid: ids_rule("[" * depth + "80" + "]" * depth, sid=sid))


@check("Port ranges in one direction")
def port_ranges(lab, n):
    text = "\n".join(ids_rule([*range(0, 2 * count, 2)]) for count in (n, n + 1))
    assert lab.patterns(text)["signatures"] == 2
    exact, wide = read_set(text.encode()).signatures
    assert exact.destination_ports == tuple((port, port) for port in range(0, 2 * n, 2))
    assert wide.destination_ports == ()


@refusal("The name of a set")
def set_name(lab, n):
    lab.patterns("needle", "n" * n)


@refusal("Sets of a switch", slow="all")
def sets(lab, n):
    for number in range(n - 2):
        lab.patterns("needle", f"s{number}")
    yield
    lab.patterns("needle", "last")
