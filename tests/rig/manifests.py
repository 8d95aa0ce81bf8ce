"""Files as the wire describes them."""

import hashlib
from base64 import b64encode


def stored(content, path=""):
    """A file whose content travels apart."""
    return {"path": path, "hash": hashlib.sha256(content).hexdigest(), "size": len(content)}


def inline(content, path=""):
    return stored(content, path) | {"data": b64encode(content).decode()}
