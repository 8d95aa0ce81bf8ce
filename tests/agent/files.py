"""Staged files over plain HTTP."""

import hashlib

from tests.rig.api import ok


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def uploaded(api, data, path="", **keys):
    """A file of a manifest."""
    ok(api.http.put(f"/v1/blobs/{sha256(data)}", content=data))
    return {"path": path, "hash": sha256(data), "size": len(data), **keys}


def outputs(work, name):
    """The content of each, by path."""
    listed = work.api.get(f"{work.path}/outputs", units=name)["outputs"]
    return {
        f["path"]: work.api.http.get(f"{work.unit_path(name)}/outputs/{f['path']}").content for f in listed
    }
