"""The workstation's side of the simulator: its work, its verdict and its advice."""
