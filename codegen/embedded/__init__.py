"""Standalone C for microcontrollers, and its proof on an emulator."""
