import json
import re


def test_the_schema_describes_the_messages_of_the_stream(api):
    schema = api.get("/openapi.json")
    offered = schema["paths"]["/v1/resource.acquire"]["get"]["responses"]["200"]["content"]
    assert offered.keys() >= {"text/event-stream", "application/x-ndjson"}
    cursor = api.snapshot()["cursor"]
    with api.stream(after=cursor) as stream:
        api.do("exclude", "1")
        messages = [api.snapshot(), stream.next(), stream.next_change()]
    for message, name in zip(messages, ["Snapshot", "Bookmark", "Delta"], strict=True):
        described = schema["components"]["schemas"][name]
        assert set(described["required"]) <= message.keys() <= described["properties"].keys()


def test_every_reference_in_the_schema_resolves(api):
    schema = api.get("/openapi.json")
    references = set(re.findall(r'"\$ref": "(.*?)"', json.dumps(schema)))
    assert references
    assert references <= {f"#/components/schemas/{name}" for name in schema["components"]["schemas"]}
