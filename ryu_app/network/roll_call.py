"""Has each key of an EXPECT list that no switch has heard reported, once."""

from collections.abc import Mapping

from ryu_app.network import asking
from ryu_app.state.switch import Switch


def call(name: str, caller: int, switches: Mapping[int, Switch]) -> None:
    """`caller` has keys of statement `name` that are due, and that it has never heard."""
    at = 0
    while True:
        pages = asking.ask_each(switches, name, dict.fromkeys(switches, f"unheard {at}"))
        if caller not in pages:
            return  # It will call again.
        by_key = zip(*(page["unheard"] for page in pages.values()), strict=True)
        if "1" in (flags := "".join(map(min, by_key))):
            release = f"release {at} {len(pages) < len(switches):d}:{flags}"
            if not asking.ask_each(switches, name, {caller: release}):
                return
        if not (at := pages[caller]["next"]):
            break
    asking.ask_each(switches, name, {caller: "called"})
