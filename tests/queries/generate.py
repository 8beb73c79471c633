"""Random events and queries. A query comes in our dialect and in SQLite's."""

from typing import NamedTuple

COLUMNS = {"x": "FLOAT", "n": "INT", "s": "TEXT", "y": "FLOAT", "t": "TEXT", "b": "BOOL"}
WORDS = ["a", "ab", "abc", "B", "db1", "db22", "é", "éa", "日本", "a b", "a%", "a_c", "it's"]
WORDS += ["seven77", "eight888", "fifteen-letters", "sixteen--letters", "a-key-of-22-characters"]
WORDS += ["a-key-of-23-characters!", "a key that is too long to be kept in its entry"]
BIG = [2**53 - 1, 2**53, 2**53 + 1, 2**62, -(2**53) - 1, 2**63 - 1, -(2**63) + 1]

SOURCE = f"""CREATE SOURCE E (id INT, {", ".join(f"{n} {kind}" for n, kind in COLUMNS.items())})
    FORMAT EVNT AT '10.1.1.3:9877';"""


class Sql(NamedTuple):
    ours: str
    sqlite: str


def sql(template, *parts):
    return Sql(*(template.format(*(part[i] for part in parts)) for i in (0, 1)))


def quoted(text):
    return "'" + text.replace("'", "''") + "'"


def event(rng, number, big=True):
    """Returns the text of an event and its row. Eighths add up exactly in any order."""
    row, fields = {"id": number}, [str(number)]
    for name, kind in COLUMNS.items():
        if rng.random() < 0.12:
            junk = {"FLOAT": ["x", "1.2.3", "-"], "INT": ["1.5", "1e30"], "BOOL": ["2", "yes"]}
            row[name], text = None, rng.choice(["", " ", *junk.get(kind, [])])
        elif kind == "TEXT":
            row[name] = text = rng.choice(WORDS)
        elif kind == "BOOL":
            row[name] = rng.randrange(2)
            text = rng.choice([["0", "false", "F"], ["1", "TRUE", "t"]][row[name]])
        elif kind == "INT":
            row[name] = rng.choice(BIG) if big and rng.random() < 0.1 else rng.randrange(-5, 12)
            text = rng.choice(["{}", "{:+}", "{}.0", "{}e0"]).format(row[name])
        else:
            row[name] = rng.randrange(-40, 100) / 8
            text = rng.choice(["{}", "{:.9f}", "{:e}", "{:+g}"]).format(row[name])
        fields.append(rng.choice(["{}", "{}", "{}", " {} "]).format(text))
    if rng.random() < 0.05:
        fields = fields[: rng.randrange(1, len(fields))]
        row |= dict.fromkeys(list(COLUMNS)[len(fields) - 1 :])
    return "E," + ",".join(fields) + rng.choice(["", "", "\n", "\r\n"]), row


def _constant(rng):
    value = rng.choice([rng.randrange(-5, 12), rng.randrange(-40, 100) / 8])
    return rng.choice(BIG) if rng.random() < 0.05 else value


def number(rng, depth):
    pick = rng.randrange(11) if depth else 0
    if pick < 3:
        return sql(
            rng.choice(["x", "y", "(n % 100)", "x", f"({rng.randrange(-40, 100) / 8})", "3"])
        )
    a, b = number(rng, depth - 1), number(rng, depth - 1)
    if pick < 6:
        return sql(f"({{}} {rng.choice('+-*')} {{}})", a, b)
    if pick == 6:
        return Sql(f"({a.ours} / {b.ours})", f"({a.sqlite} * 1.0 / {b.sqlite})")
    if pick == 7:
        return sql(rng.choice(["abs({})", "(- {})", "coalesce({}, {})"]), a, b)
    if pick == 8:
        return sql(rng.choice([f"(n % {rng.randrange(-2, 5)})", "length(s)"]))
    otherwise = rng.choice(["", " ELSE {}"])
    return sql(f"CASE WHEN {{}} THEN {{}}{otherwise} END", predicate(rng, depth - 1), a, b)


def predicate(rng, depth):
    pick, negation = rng.randrange(13 if depth else 9), rng.choice(["", "NOT "])
    operator = rng.choice(["<", "<=", "=", "<>", "!=", ">=", ">"])
    column, text = rng.choice("xyn"), rng.choice("st")
    if pick == 0:
        sides = [column, str(_constant(rng))]
        rng.shuffle(sides)
        return sql(f" {operator} ".join(sides))
    if pick == 1:
        return sql(f"{{}} {operator} {{}}", number(rng, depth), number(rng, depth))
    if pick == 2:
        return sql(f"{text} {operator} {rng.choice(['s', 't', quoted(rng.choice(WORDS))])}")
    if pick == 3:
        bounds = (rng.choice([str(_constant(rng))] * 4 + ["y", "NULL"]) for _ in range(2))
        return sql(f"{column} {negation}BETWEEN {' AND '.join(bounds)}")
    if pick in (4, 5):
        count = rng.choice([1, 3, 12])
        items = [
            str(_constant(rng)) if pick == 4 else quoted(rng.choice(WORDS)) for _ in range(count)
        ]
        items += ["NULL"] * (rng.random() < 0.15)
        return sql(f"{column if pick == 4 else text} {negation}IN ({', '.join(items)})")
    if pick == 6:
        pieces = rng.choices(["%", "%", "_", "a", "b", "é", "e", "!%", "!_"], k=rng.randrange(1, 5))
        return sql(f"{text} {negation}LIKE {quoted(''.join(pieces))} ESCAPE '!'")
    if pick == 7:
        return sql(f"{rng.choice(list(COLUMNS))} IS {negation}NULL")
    if pick == 8:
        return sql(rng.choice(["b", "b = FALSE", f"b = ({column} > 2)"]))
    if pick == 9:
        return sql("NOT ({})", predicate(rng, depth - 1))
    parts = [predicate(rng, depth - 1) for _ in range(rng.randrange(2, 4))]
    return sql("(" + rng.choice([" AND ", " OR "]).join(["{}"] * len(parts)) + ")", *parts)


def subscription(rng):
    """Returns a predicate of the kinds that get indexed, with bounds that often touch."""
    column, low = rng.choice("xxn"), rng.randrange(-40, 100) / 8
    high = low + rng.randrange(6) / 8
    above, below = rng.choice([">", ">="]), rng.choice(["<", "<="])
    text = rng.choice(
        [
            f"{column} {above} {low} AND {column} {below} {high}",
            f"{column} BETWEEN {low} AND {high}",
            f"s = {quoted(rng.choice(WORDS))}",
        ]
    )
    return sql(f"{text} AND {{}}", predicate(rng, 0)) if rng.random() < 0.3 else sql(text)


def aggregate(rng):
    name = rng.choice(["count", "sum", "avg", "min", "max", "stddev", "first", "last", "*"])
    operands = ["x", "n", "x + y", "n * 2"]
    operands += ["s", "t"] if name in ("count", "min", "max", "first", "last") else []
    operand = rng.choice(operands)
    if name in ("first", "last"):
        return Sql(f"{name}({operand})", f"{name}_by({operand}, id)")
    return sql("count(*)" if name == "*" else f"{name}({operand})")
