"""The positive contents of a rule, and the patterns that they need on the wire."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ryu_app.patterns import buffers, syntax
from ryu_app.patterns.signature import MAX_LIST, MAX_PATTERN_LENGTH, Pattern

Options = Sequence[tuple[str, str]]

# A signature with no pattern this long would hit almost any stream.
_TELLING = 8
# The commonest of the options that say nothing about contents.
_NO_BEARING = {"msg", "sid", "rev", "flow", "flowbits", "metadata", "reference", "classtype"}
_NO_BEARING |= {"distance", "within", "pcre", "threshold", "target"}


@dataclass(slots=True)
class Content:
    text: bytes = b""
    nocase: bool = False
    fast: bool = False
    startswith: bool = False
    endswith: bool = False
    dotprefix: bool = False
    buffer: buffers.Buffer = buffers.RAW
    sizes: list[str] = field(default_factory=list)  # Each bsize. One list serves the buffer.
    hidden_by: str = ""  # The keyword, if any, after which the packets do not hold `text`.

    def with_text(self, text: bytes) -> "Content":
        """Returns a content in the same buffer, under the same transforms."""
        return Content(
            text,
            self.nocase,
            dotprefix=self.dotprefix,
            buffer=self.buffer,
            sizes=self.sizes,
            hidden_by=self.hidden_by,
        )

    def anchors(self) -> tuple[bool, bool]:
        """Returns whether the content starts its buffer, and whether it ends it."""
        fills = str(len(self.text)) in self.sizes
        return (self.startswith or fills) and not self.dotprefix, self.endswith or fills

    def patterns(self) -> list[Pattern]:
        if self.hidden_by:
            return []
        text = self.text
        if self.buffer is buffers.DNS_NAME:
            starts, ends = self.anchors()
            text = b"." * starts + text + b".." * ends
        elif self.dotprefix:
            text = text.removeprefix(b".")
        return [
            Pattern(piece[i : i + MAX_PATTERN_LENGTH], self.nocase or self.buffer.nocase)
            for piece in self.buffer.pieces(text)
            for i in range(0, len(piece), MAX_PATTERN_LENGTH)
        ]

    def framed(self) -> Pattern | None:
        """Returns the content with the parts of an HTTP message that it must touch, if any."""
        starts, ends = self.anchors()
        text = self.buffer.lead * starts + self.text + self.buffer.trail * ends
        if self.hidden_by or self.dotprefix or not len(self.text) < len(text) <= MAX_PATTERN_LENGTH:
            return None
        return Pattern(text, True)


def is_snort3(rule: syntax.Rule) -> bool:
    """Returns whether `rule` is written as only Snort 3 allows."""
    had_content = False
    for name, value in rule.options:
        if name in ("content", "uricontent", "protected_content"):
            had_content = True
            if not value.endswith('"'):
                return True
        elif name == "service" or (not had_content and buffers.MODIFIERS.fullmatch(name)):
            return True
    return len(rule.header) == 2


def read_contents(
    options: Options, *, backward: bool = True, forward: bool = False
) -> list[Content]:
    """Returns the positive contents. `backward` and `forward` say which of them a keyword such
    as http_uri applies to: the one before it, or those after it."""
    contents: list[Content] = []
    context = Content()  # What the sticky buffer and its transforms give to each content.
    last, offset = Content(), False
    for name, value in options:
        if name in ("content", "uricontent"):
            text, modifiers = syntax.parse_content(value)
            last = context.with_text(text or b"")
            last.nocase |= "nocase" in modifiers
            last.fast = "fast_pattern" in modifiers
            last.startswith = f"depth {len(last.text)}" in modifiers and not any(
                modifier.startswith("offset") for modifier in modifiers
            )
            offset = False
            if any(m.startswith("width") and m.split()[-1] != "8" for m in modifiers):
                last.hidden_by = "width"
            if name == "uricontent":
                last.buffer = buffers.BUFFERS["http_uri"]
            if text:
                contents.append(last)
        elif name in _NO_BEARING:
            continue
        elif name == "nocase":
            last.nocase = True
        elif name == "fast_pattern":
            last.fast = True
        elif name in ("startswith", "depth", "offset"):
            offset |= name == "offset" and value != "0"
            last.startswith |= name == "startswith" or (name, value) == (
                "depth",
                str(len(last.text)),
            )
            last.startswith &= not offset
        elif name == "endswith":
            last.endswith = True
        elif name == "bsize":
            context.sizes.append(value)
        elif buffers.MODIFIERS.fullmatch(name):
            if backward:
                last.buffer = buffers.BUFFERS[name]
            if forward:
                context = Content(buffer=buffers.BUFFERS[name])
        else:
            context = _next_context(context, name, value)
    return contents


def _next_context(context: Content, name: str, value: str) -> Content:
    if buffer := buffers.BUFFERS.get(name.replace(".", "_")):
        return Content(buffer=buffer)
    if ("." in name and not value) or buffers.COMPUTED.fullmatch(name):
        return Content(hidden_by=name)
    if name == "dotprefix":
        return replace(context, dotprefix=True)
    if buffers.CASE_TRANSFORMS.fullmatch(name):
        return replace(context, nocase=True)
    if buffers.LOSSY_TRANSFORMS.fullmatch(name):
        return replace(context, hidden_by=name)
    return context


def needed_patterns(contents: Sequence[Content]) -> tuple[Pattern, ...]:
    """Returns what `contents` need on the wire, starting with the most telling pattern."""
    ranked = [(c.fast, len(p.text), p) for c in contents for p in c.patterns()]
    if ranked and all(length < _TELLING for _, length, _ in ranked):
        ranked += [(True, len(p.text), p) for c in contents if (p := c.framed())]
        ranked += [(False, 0, Pattern(c.buffer.sign, True)) for c in contents if c.buffer.sign]
    ranked.sort(key=lambda entry: (entry[0] and entry[1] >= 4, entry[1]), reverse=True)
    return tuple(dict.fromkeys(pattern.canonical() for _, _, pattern in ranked))[:MAX_LIST]
