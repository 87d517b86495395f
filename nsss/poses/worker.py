"""Structure from motion, as a program. It reads one line of JSON, and answers in lines of JSON."""

import json
import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from nsss.cores import thread_count
from nsss.poses import mapping
from nsss.poses.features import Features, find_features
from nsss.poses.matching import MIN_MATCHES, shows_depth, verified_matches
from nsss.poses.pairs import Pair, bridging_pairs, likely_pairs, likeness
from nsss.poses.still import Still
from nsss.poses.trust import Matches

Item = TypeVar("Item")
Result = TypeVar("Result")

FIRM_LINK = 60  # matches between two photos. Fewer may be too few to place one from the other
BRIDGING_ROUNDS = 2
MIN_WITH_DEPTH = 0.1  # of the pairs
MAX_THREADS = 32  # each holds a photo's pyramid
NO_DEPTH = (
    "the photos show no depth. Unless the scene is flat, the camera turned on the spot and these poses are "
    "wrong: walk around the scene instead"
)


def main() -> None:
    request = json.loads(sys.stdin.readline())
    threading.Thread(target=_end_with_the_caller, daemon=True).start()
    os.chdir(request["capture"])  # so that COLMAP never meets the user's paths, in whatever encoding
    stills = [Still(**fields) for fields in request["stills"]]

    features = _in_parallel("Finding features", partial(find_features, Path()), stills)
    matches = _match(features)

    def on_placed(done: int) -> None:
        _say(progress=["Placing photos", done, len(stills)])

    on_placed(0)
    models = mapping.build_models(Path("matches.db"), stills, features, matches, on_placed)
    if models:
        deep = [shows_depth(features[a], features[b], inliers) for (a, b), inliers in matches.items()]
        if sum(deep) < MIN_WITH_DEPTH * len(deep):
            _say(warning=NO_DEPTH)
        _say(progress=["Refining", 0, 0])
        mapping.refine(models[0])
        mapping.write_model(Path("sparse/0"), models[0], stills, features)
    _say(groups=models and [sorted(image_id - 1 for image_id in model.reg_image_ids()) for model in models])


def _match(features: list[Features]) -> Matches:
    matches: Matches = {}
    if max(len(found.positions) for found in features) < MIN_MATCHES:
        return matches
    alike = likeness([found.descriptors for found in features])
    tried: set[Pair] = set()
    for attempt in range(1 + BRIDGING_ROUNDS):
        firm = [pair for pair, inliers in matches.items() if len(inliers) >= FIRM_LINK]
        pairs = sorted(bridging_pairs(alike, firm, tried) if attempt else likely_pairs(alike))
        step = "Matching stray photos" if attempt else "Matching photos"
        results = _in_parallel(step, lambda pair: verified_matches(*(features[i] for i in pair)), pairs)
        matches |= {
            pair: inliers for pair, inliers in zip(pairs, results, strict=True) if inliers is not None
        }
        tried.update(pairs)
    return matches


def _in_parallel(step: str, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    results = []
    with ThreadPoolExecutor(thread_count(MAX_THREADS)) as pool:
        for result in pool.map(function, items):
            results.append(result)
            _say(progress=[step, len(results), len(items)])
    return results


def _say(**message: Any) -> None:
    print(json.dumps(message), flush=True)


def _end_with_the_caller() -> None:
    """The pipe closes when the caller dies, even by kill -9."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    main()
    os._exit(0)  # a thread is still reading
