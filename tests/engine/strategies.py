"""Hypothesis strategies for numbers, payloads and frames, well formed or nearly so."""

from hypothesis import strategies as st

from evs_tools import frames

_digits = st.text("0123456789", max_size=22)
_edges = st.sampled_from([0, 2**53, 2**63, 10**8, 10**19]).flatmap(
    lambda edge: st.integers(edge - 2, edge + 2)
)

numbers = st.one_of(
    st.builds(
        "{}{}{}{}".format,
        st.sampled_from(["", "", "-", "+"]),
        _digits | _edges,
        st.just("") | _digits.map(".{}".format),
        st.just("") | st.builds("{}{}".format, st.sampled_from("eE"), st.integers(-400, 400)),
    ),
    st.floats().map(repr),
    st.decimals(-999, 999, places=2).map(str),
    st.text("0123456789.-+e ,/:", max_size=10),
).map(str.encode)

names = st.one_of(
    st.just(b"T"),
    st.binary(max_size=40),
    st.integers(0, 257).flatmap(lambda n: st.text("ab ", min_size=n, max_size=n)).map(str.encode),
)
_spaces = st.sampled_from([b"", b"", b"", b" ", b"  "])


@st.composite
def _events(draw):
    tag = draw(st.sampled_from([b"EVNT"] * 9 + [b"EVN", b"EVNTS"]))
    fields = [tag, draw(names), draw(numbers), draw(numbers), draw(st.binary(max_size=12))]
    spaced = [draw(_spaces) + field + draw(_spaces) for field in fields]
    ending = draw(st.sampled_from([b"", b"", b"\n", b"\r", b"\r\n"]))
    return b",".join(spaced[: draw(st.integers(1, 6))]) + ending


payloads = st.one_of(_events(), _events(), _events(), st.binary(max_size=30))


@st.composite
def garbled_frames(draw):
    """An event's frame with bytes of its headers overwritten, perhaps cut short."""
    frame = bytearray(frames.udp(draw(payloads), v6=draw(st.booleans())))
    interesting = st.sampled_from([0, 6, 8, 17, 43, 44, 51, 60, 0x46, 0x4F, 255])
    for _ in range(draw(st.integers(0, 4))):
        position = draw(st.integers(14, min(len(frame), 62) - 1))
        frame[position] = draw(interesting | st.integers(0, 255))
    return bytes(frame[: draw(st.just(len(frame)) | st.integers(14, len(frame)))])
