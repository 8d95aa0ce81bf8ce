"""Thin HTTP routes over the engine."""
