"""The sizes past which input is refused. docs/limits.md lists them for users."""

MAX_EVENT_BYTES = 1 << 20
MAX_NESTING = 32
MAX_FIELDS = 2_000
MAX_NAME_LENGTH = 1_024
MAX_KEY_LENGTH = 1_024
MAX_SNAPSHOT_BYTES = 64 << 20
