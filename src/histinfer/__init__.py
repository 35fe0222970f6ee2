"""Limits and significances for pyhf workspaces by every method of the field."""
