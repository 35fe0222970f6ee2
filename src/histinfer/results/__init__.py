"""Frozen results, and their files."""
