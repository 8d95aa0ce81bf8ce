"""Pilotage: a durable, asynchronous resource manager for clusters."""
