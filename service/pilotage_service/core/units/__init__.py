"""Workloads and their units: from a submission to each attempt's end, with their files."""
