"""Limits on input. docs/api.md lists them for users."""

MAX_ID = 2**32 - 2  # Flux reserves 2**32 - 1
MAX_NODES = 2**20
MAX_DEVICES = 2**16  # cores, or GPUs, of one node
MAX_HOST_LENGTH = 255
MAX_NAME_LENGTH = 255
MAX_REASON_LENGTH = 4096
MAX_PROPERTIES_A_REQUEST = 1000
MAX_PAGE = 100_000
MAX_BODY_BYTES = 16 * 2**20
MAX_DOCUMENT_BYTES = 256 * 2**20  # an inventory or a workload
MAX_UNITS = 2**22  # of one workload
MAX_TEXT_LENGTH = 2**17 - 1  # of an argument or a variable: what Linux passes to a program
MAX_UNIT_BYTES = 2**21  # one unit's description, without its dependencies
MAX_RETRIES = 1000
MAX_PLACEMENTS = 10_000  # in one request
MAX_INLINE_OUTPUT = 16 * 2**10  # more than this goes to the blob store
MAX_KEPT_OUTPUT = 64 * 2**20  # more than this stays in a file on the node
MAX_CHANNEL_BYTES = 16 * 2**20  # one message from an agent
MAX_BLOB_BYTES = 2**40
MAX_INLINE_FILE = 16 * 2**10  # a larger file goes to the blob store
MAX_SMALL_FILES = 1000  # read in one request
MAX_FILES = 100_000  # that one unit stages in, or out
MAX_ATTRIBUTES = 256  # of a unit, or of a node
MAX_RANKED_FILES = 1000  # the largest inputs of a unit, which count for CachedBytes
MAX_CACHED_FILES = 100_000  # that the service remembers of one node
MAX_MATCHING_BYTES = 2**17  # of a unit's expressions and attributes
