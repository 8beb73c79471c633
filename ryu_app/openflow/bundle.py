"""Atomic changes, through the bundles of ONF's extension 230 to OpenFlow 1.3."""

import struct
from collections.abc import Sequence

from os_ken.ofproto import ofproto_common
from os_ken.ofproto import ofproto_v1_3 as ofp

from ryu_app.openflow.connection import BARRIER, Connection
from ryu_app.openflow.wire import Message

_HEADER = struct.Struct("!IIIHH")


def _header(exp_type: int, bundle_id: int, request: int = 0) -> bytes:
    flags = ofp.ONF_BF_ATOMIC | ofp.ONF_BF_ORDERED
    return _HEADER.pack(ofproto_common.ONF_EXPERIMENTER_ID, exp_type, bundle_id, request, flags)


def _control(bundle_id: int, request: int) -> Message:
    return Message(ofp.OFPT_EXPERIMENTER, _header(ofp.ONF_ET_BUNDLE_CONTROL, bundle_id, request))


def is_supported(connection: Connection) -> bool:
    trial = [_control(0, ofp.ONF_BCT_OPEN_REQUEST), _control(0, ofp.ONF_BCT_DISCARD_REQUEST)]
    return not connection.exchange([*trial, BARRIER]).errors


class Bundle:
    """Sends messages for the switch to check and hold, without waiting for it."""

    def __init__(self, connection: Connection, messages: Sequence[Message]) -> None:
        self._connection = connection
        self._id = connection.take_xids(1).start
        connection.start([_control(self._id, ofp.ONF_BCT_OPEN_REQUEST)])
        add = _header(ofp.ONF_ET_BUNDLE_ADD_MESSAGE, self._id)
        self._staging = connection.start([*messages, BARRIER], bundle=add)

    def check(self) -> dict[int, bytes]:
        """Returns the errors in the messages, by index. With any, the bundle is discarded."""
        errors = self._connection.finish(self._staging).errors
        if errors:
            self.discard()
        return errors

    def discard(self) -> None:
        self._connection.start([_control(self._id, ofp.ONF_BCT_DISCARD_REQUEST)])

    def commit(self, fence: Message) -> dict[int, bytes]:
        """Applies every message, or returns errors and applies none. Then waits for `fence`."""
        # A failure is reported under the xid of the message at fault, so listen for those again.
        blame = self._connection.listen(self._staging.xids)
        outcome = self._connection.exchange([_control(self._id, ofp.ONF_BCT_COMMIT_REQUEST), fence])
        blame.ended.set()
        return (blame.errors or {0: outcome.errors[0]}) if 0 in outcome.errors else {}
