"""Compile C, cache it and load it."""
