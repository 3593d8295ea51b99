"""Stored state as `Evidence`: its settings, its file and its merge."""
