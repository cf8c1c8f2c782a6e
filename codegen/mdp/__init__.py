"""Finite decision processes."""
