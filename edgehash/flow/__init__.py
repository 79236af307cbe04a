"""Minimum cuts by push-relabel, and QPBO on top of them. Nothing here knows about hashing."""

from edgehash.flow.roof_duality import UNLABELLED
from edgehash.flow.solvers import Cut, min_cut, qpbo

__all__ = ["UNLABELLED", "Cut", "min_cut", "qpbo"]
