"""The limits on queries. What is at a limit goes all the way to the switch."""

import json
from dataclasses import replace

from evs_tools.replay import control
from ryu_app.queries.compiler import compile_module
from ryu_app.queries.linker import Program
from tests.limits.lab import SOURCE, STREAM
from tests.limits.table import check, refusal

INTO = f"{STREAM} INSERT INTO o"
WINDOW = "FROM s GROUP BY TUMBLE(1 DAY)"
TOO_LARGE = "too large"
TEXT = "'{:05x}'"


def listed(form, count, separator=","):
    return separator.join(form.format(n) for n in range(1, count + 1))


def streams(count, consumers=1):
    """Declares streams o1, o2 and so on. Their consumers differ, as far as one host allows."""
    declared = []
    for n in range(count):
        ports = (1 + (n * consumers + i) % 65535 for i in range(consumers))
        addresses = ",".join(f"'10.1.1.1:{port}'" for port in ports)
        declared.append(f"CREATE STREAM o{n + 1} AT ({addresses}) PARTITION BY t;")
    return "".join(declared)


def wide_sum(count):
    """Returns a value with 3 * count - 1 pieces of code, and little depth."""
    return "x" if count == 1 else f"({wide_sum(count // 2)}+{wide_sum(count - count // 2)})"


@refusal("A file of queries")
def query_file(lab, n):
    lab.query(" " * (n - len(SOURCE)))


@refusal("A file of queries", slow="taken")
def query_file_for_the_command(lab, n):
    lab.evs("query", "explain", lab.file(SOURCE.ljust(n)))


@refusal("The name of a file or a group")
def file_name(lab, n):
    lab.query("", name="n" * n)


@refusal("Statements in a file", slow="taken")
def statements(lab, n):
    lab.query(listed("DROP FROM s WHERE x = {};", n - 1, ""))


@refusal("Statements with `MONITOR` or `ACROSS SWITCHES` in a file")
def monitors(lab, n):
    lab.query(STREAM + listed("INSERT INTO o MONITOR avg(x) > {} FROM s;", n, ""))


@check("A file, compiled")
def compiled_file(lab, n):
    """Each of these has its text 16 times."""
    statement = f"DROP FROM s WHERE (((((t = '{'a' * 65_000}') = TRUE) = TRUE) = TRUE) = TRUE);"
    count = n // (16 * 65_000)
    with lab.refusing(f"{n >> 20} MiB"):
        lab.query(statement * (count + 1))
    lab.query(statement * count, dry_run=True)


@refusal("Stored files", slow="all")
def stored_files(lab, n):
    for number in range(n - 2):
        lab.query("", name=f"q{number}")
    yield
    lab.query("", name="last")


@refusal("Groups of switches", slow="all")
def groups(lab, n):
    def put(name):
        lab.api.call("PUT", f"/network/groups/{name}", json={"dpids": [1]})

    for number in range(n - 1):
        put(number)
    yield
    put("last")


@refusal("Sources")
def sources(lab, n):
    lab.query(listed("CREATE SOURCE s{} FORMAT EVNT AT '10.1.1.3:9';", n - 1, ""))


@refusal("Types that the sources at one address name")
def types(lab, n):
    names = listed("'T{}'", n - 1)
    lab.query(f"CREATE SOURCE u FORMAT EVNT TYPES ({names}) AT '10.1.1.3:9'")


@refusal("Statements other than `CREATE`", slow="all")
def statements_of_a_switch(lab, n):
    for name in "ab":
        lab.query("DROP FROM s;" * 99_000, name=name)
    yield
    lab.query("DROP FROM s;" * (n - 2 * 99_000))


@refusal("Consumers", slow="taken")
def consumers_of_a_switch(lab, n):
    addresses = [f"'10.1.1.{1 + i // 60_000}:{1 + i % 60_000}'" for i in range(n)]
    lab.query(
        "".join(
            f"CREATE STREAM o{at} AT ({','.join(addresses[at : at + 250])}) PARTITION BY t;"
            f"INSERT INTO o{at} SELECT * FROM s;"
            for at in range(0, n, 250)
        )
    )


@refusal("A program or a pattern set, as it is sent", says="268435456 bytes", valid=False)
def object_size(lab, n):
    request = {"command": "object/put", "kind": "patterns", "name": "s", "size": n}
    lab.rig.switch.appctl("evs/control", "br0", json.dumps(request))


@check("A program in memory, without its state", slow="all")
def program_memory(lab, n):
    """The statement takes about 49 MB. Compiling a file for each copy would take minutes."""
    text = f"{SOURCE} DROP FROM s WHERE t IN ({listed(TEXT, 10**6)})"
    module, count = compile_module("big", text), n // 49_000_000

    def put(count):
        image = Program([replace(module, statements=module.statements * count)]).image(
            0, lambda _: None
        )
        control(lab.rig.switch, "object/put", image, kind="program", name="big")

    with lab.refusing("too much memory"):
        put(count + 2)
    put(count)
    control(lab.rig.switch, "object/delete", kind="program", name="big")


@refusal("Words and signs, outside `IN` and `EXPECT` lists", slow="taken")
def words(lab, n):
    count, left = divmod(n - 7, 4)
    lab.query(
        f"DROP FROM s WHERE {'x = 1 OR ' * count}x = 1{' + 1' * (left // 2)}{';' * (left % 2)}"
    )


@refusal("Words and signs in all", slow="all")
def listed_words(lab, n):
    """They are in two lists, since neither could have so many."""
    count, left = divmod(n - 15, 3)
    first, second = "-1," * (count // 2), "-1," * (count - count // 2)
    last = ["1)", "-1)", "-1);"][left]
    lab.query(f"DROP FROM s WHERE x IN ({first}1) OR x IN ({second}{last}")


@refusal("Items of an `IN` or `EXPECT` list", slow="taken")
def in_list(lab, n):
    lab.query(f"DROP FROM s WHERE x IN ({listed('{}', n)})")


@refusal("Items of an `IN` or `EXPECT` list", slow="all")
def expect_list(lab, n):
    text = f"{INTO} SELECT x FROM s GROUP BY x, SILENCE(1 DAY) EXPECT ({listed('{}', n)})"
    lab.query(text, observe=True)


@refusal("A name")
def name(lab, n):
    lab.query(f"{INTO} SELECT x AS {'n' * n} FROM s")


@refusal("A text")
def text(lab, n):
    lab.query(f"DROP FROM s WHERE t = '{'a' * n}'")


@refusal("A text")
def text_of_a_type(lab, n):
    lab.query(f"CREATE SOURCE u FORMAT JSON TYPES ('{'a' * n}') AT '10.1.1.3:8'")


@refusal("A `LIKE` pattern")
def like(lab, n):
    lab.query(f"DROP FROM s WHERE t LIKE '{'_' * n}'")


@refusal("Nesting of expressions")
def nested_calls(lab, n):
    lab.query(f"{INTO} SELECT {'abs(' * n}x{')' * n} AS y FROM s")


@refusal("Nesting of expressions")
def nested_expansions(lab, n):
    """The engine has several operators for each of these, and a limit of its own."""
    opening, closing = "coalesce(x, x, x, x, x, " * 6 + "abs(" * (n - 30), ")" * (n - 24)
    lab.query(f"{INTO} SELECT {opening}x{closing} AS y FROM s")


@refusal("Nesting of expressions")
def nested_rounding(lab, n):
    lab.query(f"DROP FROM s WHERE {'round(' * (n - 1)}x{', 2)' * (n - 1)} > 1")


@refusal("Arguments of `coalesce`")
def coalesce(lab, n):
    lab.query(f"DROP FROM s WHERE coalesce({listed('x', n)}) > 1")


@check(
    "Steps to compile its expressions; a condition that serves as a value counts twice", slow="all"
)
def steps(lab, n):
    """Each term takes 382 of them."""
    term, count = f"{'(' * 7}x IS NULL{') = TRUE' * 7}", n // 382
    with lab.refusing(TOO_LARGE):
        lab.query(f"DROP FROM s WHERE {listed(term, count + 1, ' OR ')}")
    lab.query(f"DROP FROM s WHERE {listed(term, count, ' OR ')}")


@refusal("Pieces of code for one value; a column has two", says=TOO_LARGE)
def value(lab, n):
    lab.query(f"DROP FROM s WHERE {wide_sum(-(-(n + 1) // 3))} > 1")


@check("Pieces of code for all its streams")
def routes(lab, n):
    def select(count):
        values = f"t, {wide_sum(1660)} AS y"  # Just under 5,000 pieces.
        return f"{streams(count)} INSERT INTO {listed('o{}', count)} SELECT {values} FROM s"

    with lab.refusing(TOO_LARGE):
        lab.query(select(n // 5000 + 1))
    lab.query(select(n // 5000))


@refusal("Columns of a source")
def columns(lab, n):
    declared = f"CREATE SOURCE u ({listed('c{} INT', n)}) FORMAT STATSD AT '10.1.1.3:8';"
    used = listed("c{} > value + rate + delta", n, " OR ") + " OR kind = member OR tags = type"
    summary = f"{INTO} SELECT sum(value), count(*), avg(value) FROM u GROUP BY TUMBLE(1 DAY)"
    lab.query(f"{declared} DROP FROM u WHERE {used} OR payload = sender; {summary}")


@refusal("Selected values")
def values(lab, n):
    lab.query(f"{INTO} SELECT {listed('max(x + {0}) AS v{0}', n)} {WINDOW}")


@refusal("Selected values")
def values_in_statsd(lab, n):
    stream = "CREATE STREAM o AT '10.1.1.1:9' FORMAT STATSD;"
    lab.query(f"{stream} INSERT INTO o SELECT {listed('max(x + {0}) AS v{0}', n)} {WINDOW}")


@refusal("Parts of a key")
def key(lab, n):
    lab.query(f"{INTO} SELECT count(*) {WINDOW}, {listed('x + {}', n)}")


@refusal("Functions with state")
def functions(lab, n):
    lab.query(f"DROP FROM s QUALIFY {listed('changed(x, {}) OVER ()', n, ' OR ')}")


@refusal("Streams of a statement")
def streams_of_a_statement(lab, n):
    lab.query(f"{streams(n)} INSERT INTO {listed('o{}', n)} SELECT * FROM s")


@refusal("Consumers of a stream")
def consumers(lab, n):
    lab.query(f"{streams(1, n)} INSERT INTO o1 SELECT * FROM s")


@refusal("A time")
def days(lab, n):
    lab.query(f"DROP FROM s QUALIFY duplicate({n} DAYS) OVER ()")


@refusal("Hops of a window")
def hops(lab, n):
    lab.query(f"{INTO} SELECT count(*) FROM s GROUP BY HOP({n} SECONDS, 1 SECOND)")


@refusal("`max_keys`")
def max_keys(lab, n):
    lab.query(f"{INTO} SELECT count(*) {WINDOW}, t WITH (max_keys = {n})")


@refusal("`max_keys` of `MONITOR`")
def monitored_keys(lab, n):
    lab.query(f"{INTO} MONITOR avg(x) > 1 FROM s PARTITION BY t WITH (max_keys = {n})")


@refusal("`wait`")
def wait(lab, n):
    lab.query(f"{INTO} SELECT count(*) {WINDOW} ACROSS SWITCHES WITH (wait = {n} SECONDS)")


@refusal("`max_size`")
def max_size(lab, n):
    stream = f"CREATE STREAM o AT '10.1.1.1:9' WITH (coalesce = 1 SECOND, max_size = {n});"
    lab.query(f"{stream} INSERT INTO o SELECT x FROM s")


@refusal("`k` of `top_k`")
def top_k(lab, n):
    lab.query(f"{INTO} SELECT top_k(t, {n}) AS t {WINDOW}")


@refusal("`candidates` of `top_changes`")
def candidates(lab, n):
    lab.query(f"{INTO} SELECT top_changes(t, 0.1, {n}) AS t FROM s GROUP BY HOP(2 DAYS, 1 DAY)")


@check("The state of one key")
def state_of_a_key(lab, n):
    def summaries(count):
        """Each takes 1,310,720 bytes."""
        return f"{INTO} SELECT {listed('approx_frequency(x, {0}) AS f{0}', count)} {WINDOW}"

    with lab.refusing("a key's state is too large"):
        lab.query(summaries(n // 1_310_720 + 1))
    lab.query(summaries(n // 1_310_720))
