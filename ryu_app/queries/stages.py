"""The scopes in which a statement's expressions are compiled, and the state that they ask for."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ryu_app.errors import show
from ryu_app.queries import code, settings, terms
from ryu_app.queries.code import Added, Code, Type
from ryu_app.queries.declarations import Source
from ryu_app.queries.errors import mistake
from ryu_app.queries.expressions import WINDOWS, Scope, arguments_of, check_literals
from ryu_app.queries.formats import Role
from ryu_app.queries.functions import COUNT_ALL, FUNCTIONS, Argument, Function
from ryu_app.queries.syntax import Node, look_up
from ryu_app.queries.terms import Predicate, Value

MAX_KEYS = 8
MAX_CALLS = 64
MAX_PANES = 3600

LIMIT = {"max_keys": settings.whole(1, 1 << 26, default=1 << 20)}
EXPIRY = {"expire": settings.duration()}

# The columns of every window, after its keys and aggregates.
BOUNDS = {
    "window_start": (Type.FLOAT, Role.WINDOW_START),
    "window_end": (Type.FLOAT, Role.WINDOW_END),
    "partial": (Type.BOOL, Role.PARTIAL),
}
# The calls are not all known when these are used, so they are counted from the end.
_BOUND_VALUES = {
    name: terms.column(Added(number), kind)
    for number, (name, (kind, _)) in enumerate(BOUNDS.items(), -len(BOUNDS))
}
_BOUND_ROLES = {_BOUND_VALUES[name]: role for name, (_, role) in BOUNDS.items()}
# A time window has these before them. They are in a result only if they are selected.
EXTRAS = {"missing": Type.INT, "estimate": Type.FLOAT, "margin": Type.FLOAT}

_WAIT = settings.Setting(
    "a time of up to 10 SECONDS", lambda kind, value: kind == "duration" and value <= 10_000, 1000
)
_ORDERED = ("first", "last", "gauge")  # Aggregates that depend on the order of events.


class Call(NamedTuple):
    function: Function
    operands: tuple[Value, ...]
    parameters: tuple[float, ...]  # Durations in milliseconds.

    @property
    def type(self) -> Type:
        if self.function.result is not None:
            return self.function.result
        counts = self.function.arguments[0] == "number" and self.operands[0].type is Type.BOOL
        return Type.INT if counts else self.operands[0].type

    @property
    def code(self) -> Code:
        kinds = self.function.arguments[len(self.operands) :]
        scales = [1e6 if kind == "duration" else 1 for kind in kinds]
        return (
            code.text(self.function.name) + code.uint(self.type),
            *(part for operand in self.operands for part in operand.code),
            *(code.double(x * scale) for x, scale in zip(self.parameters, scales, strict=True)),
        )


class Events(Scope):
    """The columns of a source's events."""

    def __init__(self, source: Source, alias: Node | None = None) -> None:
        super().__init__()
        self.source = source
        self.label = alias.text if alias else source.name

    def column(self, reference: Node) -> Value:
        *qualifier, name = reference.parts
        if qualifier:
            look_up(qualifier[0], {self.label: None}, "source")
        return look_up(name, self.source.columns, "column", "declare it in CREATE SOURCE")

    def keys(self, nodes: Sequence[Node]) -> list[Value]:
        """Compiles the expressions of PARTITION BY or GROUP BY."""
        keys: list[Value] = []
        for node in nodes:
            is_flow = node.kind == "reference" and node.parts[-1].text.lower() == "flow"
            if is_flow and "flow" not in map(str.lower, self.source.columns):
                keys += self.source.columns["sender"], self.source.columns["sender_port"]
            elif node.kind == "constant":
                raise mistake(node.at, "a constant is no key; name a column")
            else:
                keys.append(self.value(node))
            if len(keys) > MAX_KEYS:
                raise mistake(node.at, f"a key has at most {MAX_KEYS} parts")
        return keys

    def call(self, node: Node) -> Call:
        """Compiles the arguments of a function with state."""
        name, given = node.parts[0].text.lower(), arguments_of(node)
        function, kinds = FUNCTIONS[name], FUNCTIONS[name].arguments
        starred = node.parts[1] and not given
        if name == "count" and starred:
            name, counted = self.source.format.rewrite(name, [], self.source.columns)
            return Call(FUNCTIONS[name] if counted else COUNT_ALL, tuple(counted), ())
        usage = f"write {name}({function.usage})"
        if starred or not len(kinds) - len(function.defaults) <= len(given) <= len(kinds):
            raise mistake(node.at, f"these are not the arguments of {name}(); {usage}")

        operands, parameters = [], []
        for kind, argument in zip(kinds, given, strict=False):
            if kind in ("any", "number"):
                operands.append((self.value if kind == "any" else self.number)(argument))
            elif argument.kind == kind and type(argument.parts[0]) in (int, float):
                parameters.append(min(max(argument.parts[0], -1e300), 1e300))
            else:
                wanted = "a plain number" if kind == "constant" else "a time, such as 5 SECONDS"
                raise mistake(argument.at, f"this has to be {wanted}; {usage}")
        if name == "approx_frequency" and len({x.type is Type.TEXT for x in operands}) > 1:
            raise mistake(given[1].at, f"this has to be of the column's type; {usage}")
        parameters += function.defaults[len(function.defaults) - len(kinds) + len(given) :]
        if name == "changed" and operands[0].type is Type.TEXT and parameters[0]:
            raise mistake(node.at, "text has no dead band; give 0, or leave it out")
        if complaint := function.check(parameters):
            raise mistake(node.at, f"in {name}(), {complaint}")
        name, operands = self.source.format.rewrite(name, operands, self.source.columns)
        return Call(FUNCTIONS[name], tuple(operands), tuple(parameters))


class Stage(Scope):
    """What SELECT, HAVING and QUALIFY see. Compiling them collects the calls."""

    summarizes = False
    n_last_columns = len(BOUNDS)  # Those after its keys and calls.

    def __init__(self, events: Events) -> None:
        super().__init__()
        self.events = events
        self.keys: list[Value] = []
        self.calls: list[Call] = []
        self.aliases: dict[str, Value] = {}

    def settings(self) -> Mapping[str, settings.Setting]:
        """Returns those that apply, once all is compiled."""
        return LIMIT

    def encode(self, chosen: Mapping[str, Any]) -> Code | None:
        """Returns the stage's code, or None if the statement needs none."""
        raise NotImplementedError

    def describe(self) -> str:
        raise NotImplementedError

    def role(self, value: Value) -> Role:
        return Role.KEY if value in self.keys else Role.VALUE

    def aggregate(self, value: Value) -> str:
        """Returns the engine's name for the function that `value` is over a window, or ""."""
        for number, call in enumerate(self.calls if self.summarizes else (), len(self.keys)):
            if value == terms.column(Added(number), call.type):
                return call.function.name
        return ""

    def alias(self, reference: Node) -> Value | None:
        """Returns what a name from SELECT stands for, unless a column has it too."""
        name = reference.parts[0].text
        plain = len(reference.parts) == 1 and name not in self.events.source.columns
        return self.aliases.get(name) if plain else None

    def add(self, call: Call, node: Node) -> Value:
        if call not in self.calls:
            if len(self.calls) == MAX_CALLS:
                raise mistake(node.at, f"a statement has at most {MAX_CALLS} functions with state")
            self.calls.append(call)
        number = self.calls.index(call) + (len(self.keys) if self.summarizes else 0)
        return call.function.finish(terms.column(Added(number), call.type))

    def grouping(self, max_keys: int, idle: int) -> Code:
        keys, calls = [key.code for key in self.keys], [call.code for call in self.calls]
        return (code.uint(max_keys) + code.uint(idle), *code.listed(keys), *code.listed(calls))


class Over(Stage):
    """An event's columns, and functions with OVER."""

    def column(self, reference: Node) -> Value:
        return self.alias(reference) or self.events.column(reference)

    def stateful(self, call: Node) -> Value:
        name, over = call.parts[0].text.lower(), call.parts[2]
        if FUNCTIONS[name].lists:
            raise mistake(call.at, f"{name}() needs a window of time; add GROUP BY HOP(...)")
        if not over:
            fix = "add OVER (PARTITION BY a key), or OVER () for all events"
            if FUNCTIONS[name].aggregate:
                fix = f"add GROUP BY TUMBLE(60 SECONDS), or for a running value {fix}"
            raise mistake(call.at, f"over which events is {name}()? {fix}")
        keys = self.events.keys(over.parts[1].parts[1].parts) if over.parts[1] else []
        if self.calls and keys != self.keys:
            raise mistake(over.at, "a statement has one PARTITION BY; repeat the first one's")
        self.keys = keys
        return self.add(self.events.call(call), call)

    def settings(self) -> Mapping[str, settings.Setting]:
        return LIMIT | EXPIRY if self.calls else {}

    def encode(self, chosen: Mapping[str, Any]) -> Code | None:
        if not self.calls:
            return None
        memories = [call.function.memory(call.parameters) or 0 for call in self.calls]
        idle = chosen["expire"] or (int(max(memories)) if all(memories) else 0)
        return (code.text("over"), *self.grouping(chosen["max_keys"], idle))

    def describe(self) -> str:
        return "state by key" if self.calls else "filter"


class Window(Stage):
    """The keys, aggregates and bounds of a window."""

    summarizes = True

    def __init__(self, events: Events, group: Node) -> None:
        super().__init__(events)
        _, items, self._expect, _ = group.parts
        windows = [
            n for n in items.parts if n.kind == "call" and n.parts[0].text.lower() in WINDOWS
        ]
        if len(windows) != 1:
            fix = "add TUMBLE(60 SECONDS), HOP(...) or SILENCE(...)" if not windows else "keep one"
            at = windows[1].at if windows else group.at
            raise mistake(at, f"GROUP BY needs exactly one window; {fix}")
        self.keys = events.keys([node for node in items.parts if node is not windows[0]])
        self.kind, self.spans = _window(windows[0])
        if self._expect and self.kind != "silence":
            raise mistake(self._expect.at, "EXPECT lists the keys for SILENCE; remove it")
        self.shared = False  # Between switches.
        self._estimated: Node | None = None  # A use of what only a list has.
        if self.kind == "window":
            self.n_last_columns += len(EXTRAS)

    @property
    def expects(self) -> bool:
        return bool(self._expect)

    @property
    def ordered(self) -> bool:
        return self.kind != "window" or any(c.function.name in _ORDERED for c in self.calls)

    def share(self, across: Node) -> None:
        """Makes this a window over all switches, once all is compiled."""
        if self.ordered:
            raise mistake(
                across.at,
                "events at different switches have no order, which first(), last(), SILENCE and "
                "windows of EVENTS need; remove ACROSS SWITCHES",
            )
        self.shared = True

    def bound(self, name: str) -> Value:
        return _BOUND_VALUES[name]

    def role(self, value: Value) -> Role:
        is_key = any(value == self._key(key) for key in self.keys)
        return Role.KEY if is_key else _BOUND_ROLES.get(value, Role.VALUE)

    def _key(self, key: Value) -> Value:
        return terms.column(Added(self.keys.index(key)), key.type)

    def value(self, node: Node) -> Value:
        if node.kind not in ("reference", "constant") and all(map(self._is_plain, node.walk())):
            value = self.events.value(node)
            if value in self.keys:
                return self._key(value)
        return super().value(node)

    def _is_plain(self, node: Node) -> bool:
        if node.kind == "reference":
            return node.parts[-1].text.lower() in map(str.lower, self.events.source.columns)
        return node.kind != "call" or node.parts[0].text.lower() not in FUNCTIONS

    def column(self, reference: Node) -> Value:
        name = reference.parts[-1].text
        if name.lower() in BOUNDS and name not in self.events.source.columns:
            return self.bound(name.lower())
        if alias := self.alias(reference):
            return alias
        extra = name.lower()
        if extra in EXTRAS and self.kind == "window" and not self._is_plain(reference):
            self._estimated = self._estimated if extra == "missing" else reference
            number = list(EXTRAS).index(extra) - self.n_last_columns
            return terms.column(Added(number), EXTRAS[extra])
        if (value := self.events.column(reference)) in self.keys:
            return self._key(value)
        if name in self.aliases:
            return self.aliases[name]
        fix = f"add it to GROUP BY, or use an aggregate such as last({name})"
        raise mistake(reference.at, f"{show(name)} varies within a window; {fix}")

    def stateful(self, call: Node) -> Value:
        name = call.parts[0].text.lower()
        if call.parts[2] or not FUNCTIONS[name].aggregate:
            fix = "remove OVER" if FUNCTIONS[name].aggregate else "use it without GROUP BY"
            raise mistake(call.at, f"this {name}() cannot be in a window; {fix}")
        compiled = self.events.call(call)
        return self.add(self._listing(compiled, call) if FUNCTIONS[name].lists else compiled, call)

    def _listing(self, call: Call, node: Node) -> Call:
        name = call.function.name
        if self.kind != "window":
            raise mistake(node.at, f"{name}() needs a window of time; use TUMBLE or HOP with one")
        if name == "top_changes":
            if not (n_past := self.spans[0] // self.spans[1] - 1):
                fix = "use a window such as HOP(5 MINUTES, 1 MINUTE)"
                raise mistake(node.at, f"{name}() compares the last hop with those before; {fix}")
            kinds: list[Argument] = [*call.function.arguments, "constant"]
            function = call.function._replace(arguments=kinds)
            call = Call(function, call.operands, (*call.parameters, n_past))
        if any(each.function.lists and each != call for each in self.calls):
            raise mistake(node.at, "a statement lists one set of keys; give this one its own")
        return call

    def settings(self) -> Mapping[str, settings.Setting]:
        if self.shared:
            return LIMIT | {"wait": _WAIT}
        return LIMIT | EXPIRY if self.kind == "count" else LIMIT

    def encode(self, chosen: Mapping[str, Any]) -> Code:
        name, limit = code.text(self.kind), chosen["max_keys"]
        if self.kind == "silence":
            return (name, *self.grouping(limit, self.spans[0]), self._expected(limit))
        if self._estimated and not any(call.function.lists for call in self.calls):
            fix = "select top_k() or top_changes() too"
            raise mistake(self._estimated.at, f"this describes a key from a list; {fix}")
        spans = b"".join(map(code.uint, self.spans))
        spans += code.uint(self.shared) if self.kind == "window" else b""
        return (name + spans, *self.grouping(limit, chosen.get("expire") or 0))

    def _expected(self, limit: int) -> bytes:
        if not self._expect:
            return code.uint(0)
        listed, width = self._expect.parts[1], len(self.keys)
        if len(listed.ends) > limit:
            raise mistake(self._expect.at, "this lists more keys than max_keys; raise that")
        for number, end in enumerate(listed.ends):
            if end != (number + 1) * width:
                at = listed.node(number * width).at
                raise mistake(at, f"a key has {width} values here, as in GROUP BY")
        check_literals(listed, *(key.type for key in self.keys))
        if None in listed.values:
            at = listed.node(listed.values.index(None)).at
            raise mistake(at, "NULL cannot be expected; remove it")
        return code.uint(len(listed.ends)) + b"".join(map(code.constant, listed.values))

    def describe(self) -> str:
        return {"window": "time window", "count": "count window"}.get(self.kind, self.kind)


def _window(call: Node) -> tuple[str, list[int]]:
    """Returns the engine's name for a window, and its lengths."""
    name, given = call.parts[0].text.lower(), arguments_of(call)
    kinds, spans = [each.kind for each in given], [each.parts[0] for each in given]
    if (name, kinds) == ("tumble", ["duration"]):
        return "window", spans * 2
    if (name, kinds) == ("tumble", ["events"]):
        return "count", spans
    if (name, kinds) == ("silence", ["duration"]):
        return "silence", spans
    if (name, kinds) == ("hop", ["duration", "duration"]):
        hop, size = sorted(spans)
        if size % hop or size // hop > MAX_PANES:
            raise mistake(call.at, f"a window's size is 1 to {MAX_PANES:,} whole hops; change one")
        return "window", [size, hop]
    usage = {
        "tumble": "TUMBLE(60 SECONDS) or TUMBLE(100 EVENTS)",
        "hop": "the size and the hop, as in HOP(60 SECONDS, 10 SECONDS)",
        "silence": "SILENCE(30 SECONDS)",
    }
    raise mistake(call.at, f"these are not the arguments of {name.upper()}(); write {usage[name]}")


class Pair(Stage):
    """The second event of a sequence, and what is carried over from the first."""

    def __init__(self, first: Events, second: Events, sequence: Node) -> None:
        super().__init__(second)
        _, step, within, partition = sequence.parts
        if first.label.lower() == second.label.lower():
            raise mistake(step.at, "name the two events apart, as in FROM TEMP AS a ... TEMP AS b")
        if within.kind != "duration":
            raise mistake(within.at, "WITHIN takes a time, such as 30 SECONDS")
        self.first, self.within = first, within.parts[0]
        nodes = partition.parts[1].parts if partition else ()
        self.keys, self.first_keys = second.keys(nodes), first.keys(nodes)
        if [key.type for key in self.keys] != [key.type for key in self.first_keys]:
            raise mistake(
                partition.at, "the key has other types in the two sources; make them agree"
            )

        # What concerns the second event alone is tested before its key is looked up.
        where = step.parts[2]
        tests = (where.parts if where.kind == "all_of" else [where]) if where else []
        joint = [test for test in tests if any(map(self._is_first, test.walk()))]
        alone = set(tests).difference(joint)
        self.closes = terms.all_of(second.predicate(test) for test in tests if test in alone)
        self.pairs = terms.all_of(self.predicate(test) for test in joint)
        self.opens = terms.TRUE

    def _is_first(self, node: Node) -> bool:
        qualified = node.kind == "reference" and len(node.parts) == 2
        return qualified and node.parts[0].text.lower() == self.first.label.lower()

    def column(self, reference: Node) -> Value:
        if self._is_first(reference):
            return self.add(Call(FUNCTIONS["last"], (self.first.column(reference),), ()), reference)
        if len(reference.parts) == 2:
            look_up(reference.parts[0], {self.first.label: 0, self.events.label: 0}, "source")
        return self.events.column(reference)

    def stateful(self, call: Node) -> Value:
        raise mistake(call.at, "a sequence cannot have functions with state; remove this one")

    def _half(
        self, limit: int, opens: Predicate, closes: Predicate, keys: list[Value], calls: list[Call]
    ) -> Code:
        half = Stage(self.events)
        half.keys, half.calls = keys, calls
        pairs = terms.TRUE if closes is terms.FALSE else self.pairs
        grouping = half.grouping(limit, self.within)
        return (code.text("sequence"), *opens.code, *closes.code, *grouping, *pairs.code)

    def encode(self, chosen: Mapping[str, Any]) -> Code:
        """Returns the stage on the second source, which is all of it if that is also the first."""
        limit = chosen["max_keys"]
        if self.first.source is self.events.source:
            return self._half(limit, self.opens, self.closes, self.keys, self.calls)
        unused = [call._replace(operands=(terms.null(call.type),)) for call in self.calls]
        return self._half(limit, terms.FALSE, terms.TRUE, self.keys, unused)

    def encode_first(self, chosen: Mapping[str, Any]) -> Code:
        return self._half(chosen["max_keys"], terms.TRUE, terms.FALSE, self.first_keys, self.calls)

    def describe(self) -> str:
        return "sequence"
