"""The sizes past which input is refused. docs/limits.md lists them for users."""

MAX_EVENT_BYTES = 1 << 20
MAX_WRAPPER_BYTES = 64 << 20  # a record of a file, whose events are unwrapped
MAX_NESTING = 32
MAX_FIELDS = 2_000
MAX_NAME_LENGTH = 1_024
MAX_KEY_LENGTH = 1_024
MAX_OPEN_WINDOWS = 1_000  # of one key
MAX_CUMULATIVE_SERIES = 1_000  # under one key
MAX_SNAPSHOT_BYTES = 64 << 20

# The model library.
MAX_MAGNITUDE = 1e100
MAX_WEIGHT = 1e50
MAX_CLASSES = 1_000
MAX_COMPONENTS = 256
MAX_COUNTED_VALUES = 1_000_000
MAX_CELLS = 1 << 24  # the floats in one table of statistics
