"""What runs on the device: the bundle format, the search kernel, the index and the simulator."""
