"""Version 1 of the wire protocol: generated stubs, the array codec and the error type."""

MAX_MESSAGE_BYTES = 1 << 20
