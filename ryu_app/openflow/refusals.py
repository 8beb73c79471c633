"""Words a switch's OpenFlow errors."""

from os_ken.ofproto import ofproto_v1_3 as ofp

from ryu_app.openflow import wire

_CAUSES = {
    "OFPBRC_IS_SLAVE": "this controller has the SLAVE role; change it with POST /stats/role",
    "OFPBRC_BAD_EXPERIMENTER": "it does not know this extension",
    "OFPBRC_BAD_EXP_TYPE": "it does not know this extension",
    "OFPBRC_BAD_PORT": "there is no such port",
    "OFPBRC_BAD_TABLE_ID": "there is no such table",
    "OFPBRC_BUFFER_UNKNOWN": "it has no such buffer; leave out buffer_id",
    "OFPBRC_EPERM": "it does not permit this, as in a table that it reserves",
    "OFPBAC_BAD_TYPE": "it does not support one of the actions",
    "OFPBAC_BAD_OUT_PORT": "an output port is not valid",
    "OFPBAC_BAD_OUT_GROUP": "there is no such group; add the group first",
    "OFPBAC_BAD_ARGUMENT": "an action's operand is not valid there, or names a pattern set that "
    "is not loaded",
    "OFPBAC_MATCH_INCONSISTENT": "an action needs a header that the match does not require; "
    "add dl_type, nw_proto or dl_vlan to the match",
    "OFPBAC_BAD_SET_TYPE": "it cannot set that field",
    "OFPBAC_BAD_SET_ARGUMENT": "it cannot set that field to that value",
    "OFPBIC_BAD_TABLE_ID": "GOTO_TABLE must name a later table",
    "OFPBMC_BAD_FIELD": "it does not support one of the match fields",
    "OFPBMC_BAD_PREREQ": "a match field lacks its prerequisite",
    "OFPBMC_BAD_VALUE": "a match field's value is not valid",
    "OFPBMC_BAD_MASK": "a match field cannot take that mask",
    "OFPFMFC_TABLE_FULL": "the table is full",
    "OFPFMFC_BAD_TABLE_ID": "there is no such table",
    "OFPFMFC_OVERLAP": "the rule overlaps another of the same priority, and flags asks to check",
    "OFPGMFC_GROUP_EXISTS": "the group exists; use modify",
    "OFPGMFC_UNKNOWN_GROUP": "there is no such group; use add",
    "OFPGMFC_INVALID_GROUP": "the group's ID or buckets do not suit its type",
    "OFPMMFC_METER_EXISTS": "the meter exists; use modify",
    "OFPMMFC_UNKNOWN_METER": "there is no such meter; add it first",
    "OFPMMFC_INVALID_METER": "there is no such meter, or its ID is not valid",
    "OFPMMFC_BAD_FLAGS": "a meter needs one of the flags KBPS and PKTPS",
    "OFPQOFC_BAD_PORT": "there is no such port",
    "OFPQOFC_BAD_QUEUE": "there is no such queue",
}


def explain(error: bytes) -> str:
    """Returns the name of the error in the body of an error message, and its usual cause."""
    with wire.reading():
        kind, code = wire.TYPE_LENGTH.unpack_from(error)
    if kind == ofp.OFPET_EXPERIMENTER:
        names = (n for n, value in vars(ofp).items() if n.startswith("ONFERR_") and value == code)
        return next(names, f"error {code} of experimenter 0x{error[4:8].hex()}")
    name = str(ofp.ofp_error_code_to_str(kind, code)).partition("(")[0]
    if not name.startswith("OFP"):
        return f"error type {kind}, code {code}"
    return f"{_CAUSES[name]} ({name})" if name in _CAUSES else name
