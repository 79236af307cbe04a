"""Alg-SSD and Alg-l1 of "Network Flow Formulations for Learning Binary Hashing".

The codes' Hamming distances H are fitted to target distances A, one bit at a time. Read `energies` with the
paper open, then `train`.
"""
