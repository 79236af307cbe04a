"""Compiling the one kernel for a device, and the files that go with it."""
