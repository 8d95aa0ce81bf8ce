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
MAX_DOCUMENT_BYTES = 256 * 2**20  # an inventory
