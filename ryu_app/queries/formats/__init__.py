"""The formats of events. A new one is an entry in FORMATS, and a file in the engine."""

from ryu_app.queries.formats import delimited, evnt, influx, json_objects, statsd
from ryu_app.queries.formats.base import Format, Output, Role

__all__ = ["FORMATS", "Format", "Output", "Role"]

FORMATS = {
    "CSV": delimited.FORMAT,
    "EVNT": evnt.FORMAT,
    "INFLUX": influx.FORMAT,
    "JSON": json_objects.FORMAT,
    "RAW": Format("raw", has_columns=False),
    "STATSD": statsd.FORMAT,
}
