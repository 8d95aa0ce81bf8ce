def fork():
    """A WfFormat trace: one task makes two files, and two tasks read one each."""
    split = {"id": "split", "parents": [], "children": ["short", "long"], "inputFiles": ["outside"]}
    tasks = [
        split | {"outputFiles": ["/a/b", "a:b"]},
        {"id": "short", "parents": ["split"], "children": [], "inputFiles": ["a:b"]},
        {"id": "long", "parents": ["split"], "children": [], "inputFiles": ["/a/b"]},
    ]
    files = [{"id": id, "sizeInBytes": size} for id, size in {"outside": 5, "/a/b": 10**6, "a:b": 3}.items()]
    runs = [
        {"id": "split", "runtimeInSeconds": 10, "command": {"program": "split"}},
        {"id": "short", "runtimeInSeconds": 0},
        {"id": "long", "runtimeInSeconds": 30, "coreCount": 1.5},
    ]
    workflow = {"specification": {"tasks": tasks, "files": files}, "execution": {"tasks": runs}}
    return {"schemaVersion": "1.5", "name": "fork", "workflow": workflow}
