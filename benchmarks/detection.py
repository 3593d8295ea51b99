"""How often `find_segments`, `drift` and `leaderboard` find what is there, and what is not.

Run ``python -m benchmarks.detection``.
"""

from tests.simulations import (
    PLANTS,
    both_found,
    false_drift,
    false_segments,
    falsely_behind,
    one_condition,
    recovery,
)

if __name__ == "__main__":
    seeds = range(200)
    for name, condition in PLANTS.items():
        print("{}: first in {:.1%}, restated in {:.1%}".format(name, *recovery(condition, seeds)))
    print(f"two planted segments: both found in {both_found(seeds):.1%}")
    print(f"one feature: one condition in {one_condition(seeds):.1%}")
    for noise in ("normal", "heavy-tailed", "clustered"):
        print(f"{noise} noise: anything found in {false_segments(noise, seeds):.1%}")
    print(f"drift: any alarm on {false_drift(range(1000)):.1%} of unchanged days")
    print(f"leaderboard: some model behind in {falsely_behind(1000):.1%}")
