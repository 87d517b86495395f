"""The order in which to visit a capture's cameras."""

from itertools import pairwise

import numpy as np
from scipy.sparse.csgraph import csgraph_from_dense, dijkstra
from scipy.spatial.distance import cdist

JUMP = 4.0  # times the usual distance
LANDMARKS = 12


def route_through(places: np.ndarray) -> list[int]:
    """Indices into `places`, rows that are close where two views are alike.

    Their own order stands if it is a walk. Otherwise the route links a few that are spread over the capture.
    Either way it crosses a gap by way of other cameras, since a straight line may lead through the scene.
    """
    distinct = np.sort(np.unique(places.round(6), axis=0, return_index=True)[1])
    if len(distinct) < 3:
        return distinct.tolist()
    distances = cdist(places[distinct], places[distinct])
    nearest = np.partition(distances, 1, axis=1)[:, 1]
    stray = max(2 * JUMP * np.quantile(nearest, 0.8, method="lower"), np.median(distances))
    kept = np.flatnonzero(nearest <= stray)
    distances = distances[np.ix_(kept, kept)]

    steps = np.diagonal(distances, 1)
    usual = np.quantile(steps, 0.7, method="lower")
    if usual < 0.5 * np.median(distances) or usual < 1.5 * np.quantile(nearest, 0.8):
        stops = _without_outliers(distances, JUMP * usual)
        route = _bridged(stops, distances, JUMP * usual)
    else:
        route = _bridged(_shortest_order(_landmarks(distances), distances), distances, 2 * np.median(nearest))
    return distinct[kept[route]].tolist()


def _without_outliers(distances: np.ndarray, jump: float) -> list[int]:
    """Leave out a photo that lies far from the two around it, when those lie together."""
    far, skips = np.diagonal(distances, 1) > jump, np.diagonal(distances, 2)
    return np.flatnonzero(~np.pad(far[:-1] & far[1:] & (skips <= jump), 1)).tolist()


def _landmarks(distances: np.ndarray) -> list[int]:
    chosen = [0]
    while len(chosen) < min(LANDMARKS, len(distances)):
        chosen.append(int(distances[chosen].min(axis=0).argmax()))
    return chosen


def _shortest_order(stops: list[int], distances: np.ndarray) -> list[int]:
    """Reverse stretches for as long as that shortens the way (2-opt)."""

    def length(order: list[int]) -> float:
        return distances[order[:-1], order[1:]].sum()

    while True:
        spans = ((start, end) for end in range(len(stops) + 1) for start in range(end))
        best = min((stops[:start] + stops[start:end][::-1] + stops[end:] for start, end in spans), key=length)
        if length(best) >= length(stops):
            return stops
        stops = best


def _bridged(stops: list[int], distances: np.ndarray, jump: float) -> list[int]:
    # A step costs its length, and much more once it is a jump.
    graph = csgraph_from_dense(distances * (1 + (distances / jump) ** 2))
    route = stops[:1]
    for here, there in pairwise(stops):
        if distances[here, there] <= jump:
            route.append(there)
            continue
        towards = dijkstra(graph, indices=there, return_predecessors=True)[1]
        while route[-1] != there:
            route.append(int(towards[route[-1]]))
    return route
