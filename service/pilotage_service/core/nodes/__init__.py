"""Nodes and their holds, the stream that tells of them, and the agents on them."""
