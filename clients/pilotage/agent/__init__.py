"""The process on a node that starts units and reports on them. docs/agent.md describes it."""
