"""Measures of plain Hamming codes, given as (rows, bits) arrays of 0 and 1."""

import faiss
import numpy as np


def coder(encoder):
    return lambda rows: encoder.project(rows) > 0


def hamming_distances(query_codes, codes):
    """Of at most 64 bits."""
    places = np.uint64(1) << np.arange(codes.shape[1], dtype=np.uint64)
    queries, items = query_codes.astype(np.uint64) @ places, codes.astype(np.uint64) @ places
    return np.array([np.bitwise_count(items ^ query) for query in queries])


def nearest_codes(query_codes, codes, k):
    """(queries, k) rows, nearest first. Ties go to the earlier row."""
    packed = (np.ascontiguousarray(np.packbits(each, axis=1)) for each in (query_codes, codes))
    return faiss.knn_hamming(*packed, k)[1]


def vote_accuracy(neighbor_labels, query_labels):
    """Of the majority among each query's three neighbours. The nearest breaks a three-way tie."""
    first, second, third = neighbor_labels.T
    return float(np.mean(np.where(second == third, second, first) == query_labels))


def mean_average_precision(query_codes, codes, truth):
    """The area under each query's precision-recall curve, with one point for each Hamming radius."""
    areas = []
    for distances, wanted in zip(hamming_distances(query_codes, codes), truth, strict=True):
        hits = np.bincount(distances[wanted], minlength=65)
        within = np.bincount(distances, minlength=65).cumsum()
        areas.append(hits @ (hits.cumsum() / np.maximum(within, 1)) / len(wanted))
    return float(np.mean(areas))
