"""What a content looks like on the wire.

An IDS matches most contents against a buffer that it has decoded from the packets: a DNS name
with dots, a certificate's subject as text, a list of header names. Each function here returns
the pieces of such a content that the packets themselves must hold."""

import re
from collections.abc import Callable
from typing import NamedTuple


def _whole(text: bytes) -> list[bytes]:
    return [text]


def _uri(text: bytes) -> list[bytes]:
    """Leaves out the bytes that clients escape."""
    return re.split(rb"[^!-~]|[\"<>\\]", text)


def _header_lines(text: bytes) -> list[bytes]:
    """Lines that are neighbours in the buffer may have had a Cookie between them."""
    return re.split(rb"(?<=[^\n]\r\n)(?=[^\r])", text)


def _header_names(text: bytes) -> list[bytes]:
    """The buffer is the names alone, each between two line ends."""
    *whole, last = text.split(b"\r\n")
    return [name + b":" for name in whole if name] + [last]


def _dns_name(text: bytes) -> list[bytes]:
    """On the wire each dot is the length of the next label. An empty label ends the name."""
    first, *others = text.split(b".")
    if not others:
        return [first]
    *whole, last = others
    return [first + b"".join(bytes([len(label) % 256]) + label for label in whole), last]


def _distinguished_name(text: bytes) -> list[bytes]:
    """A certificate holds the values of `C=US, CN=name`, but not the keys."""
    first, *others = re.split(rb"[,/]", text)
    return [first.rpartition(b"=")[2], *(part.partition(b"=")[2] for part in others)]


class Buffer(NamedTuple):
    pieces: Callable[[bytes], list[bytes]] = _whole
    nocase: bool = False  # The IDS changes its case.
    decoded: bool = False  # The sender is free to compress or escape it.
    lead: bytes = b""  # What comes just before it on the wire, in some case or other.
    trail: bytes = b""  # And just after.
    sign: bytes = b""  # What a stream that has this buffer holds somewhere.


_REQUEST = b" HTTP/1."


def _field(name: str) -> Buffer:
    return Buffer(lead=b"\n%s: " % name.encode(), trail=b"\r", sign=b"\n%s:" % name.encode())


RAW = Buffer()
DNS_NAME = Buffer(_dns_name)

_NAMES = {
    RAW: """pkt_data raw_data rawbytes dce_stub_data dcerpc_stub_data tls_sni tls_certs
        http_raw_uri http_uri_raw http_raw_header http_header_raw http_cookie http_raw_cookie
        http_raw_body http_raw_request http_raw_status http_raw_trailer http_request_line
        http_response_line http_protocol http_version http_stat_msg http_true_ip ssh_proto
        ssh_protoversion ssh_software ssh_softwareversion sip_body sip_header sip_uri
        sip_protocol sip_request_line sip_response_line sip_stat_msg snmp_community""",
    Buffer(trail=b" ", sign=_REQUEST): "http_method",
    Buffer(lead=b" "): "http_stat_code",
    Buffer(nocase=True, lead=b"\nhost: ", sign=b"\nhost:"): "http_host",
    _field("host"): "http_raw_host http_host_raw",
    _field("user-agent"): "http_user_agent",
    _field("referer"): "http_referer",
    _field("accept"): "http_accept",
    _field("accept-encoding"): "http_accept_enc",
    _field("accept-language"): "http_accept_lang",
    _field("connection"): "http_connection",
    _field("content-length"): "http_content_len",
    _field("content-type"): "http_content_type",
    _field("location"): "http_location",
    _field("server"): "http_server",
    Buffer(decoded=True): "file_data http_server_body http_response_body",
    Buffer(decoded=True, sign=_REQUEST): "http_client_body http_request_body",
    Buffer(_uri, decoded=True, sign=_REQUEST): "http_uri http_param",
    Buffer(_header_lines): """http_header http_start http_trailer http_request_header
        http_response_header""",
    Buffer(_header_names): "http_header_names",
    DNS_NAME: "dns_query dns_query_name dns_queries_rrname",
    Buffer(_distinguished_name): "tls_cert_subject tls_cert_issuer",
}
BUFFERS = {name: buffer for buffer, names in _NAMES.items() for name in names.split()}
"""By keyword, with underscores for dots."""

# Buffers that the IDS computes, and whose keywords have no dot to give them away.
COMPUTED = re.compile(
    r"base64_data|js_data|vba_data|dnp3_data|modbus_data|ja[34]s?_\w+|tls_cert_\w+|krb5_[cs]name"
    r"|ssh_hassh\w*|smb_(named_pipe|share)"
)

CASE_TRANSFORMS = re.compile(r"to_lowercase|to_uppercase|header_lowercase")
LOSSY_TRANSFORMS = re.compile(
    r"to_md5|to_sha1|to_sha256|(strip|compress)_whitespace|url_decode|xor|pcrexform|luaxform"
    r"|from_base64|gunzip|zlib_deflate"
)

# In Snort 2 and Suricata these apply to the content before them; in Snort 3, to those after.
MODIFIERS = re.compile(
    r"rawbytes|http_(raw_)?(uri|header|cookie|host)"
    r"|http_(method|user_agent|stat_code|stat_msg|client_body|server_body)"
)
