"""How often 95% intervals hold the truth, and p < 0.05 comes up by chance.

Run ``python -m benchmarks.coverage``. Each trial is one segment of a report.
"""

from tests.simulations import simulate

# name: (clusters, rows in each, skewed errors)
DESIGNS = {
    "500 rows": (500, 1, False),
    "60 clusters of 20 rows": (60, 20, False),
    "30 rows": (30, 1, False),
    "500 rows, log-normal errors": (500, 1, True),
    "30 rows, log-normal errors": (30, 1, True),
}


if __name__ == "__main__":
    print("| design | MAE | RMSE | bias | R² | false alarms |\n|---|---|---|---|---|---|")
    for design, shape in DESIGNS.items():
        covered, alarms = simulate(*shape, trials=10_000)
        print(f"| {design} | " + " | ".join(f"{x:.1%}" for x in [*covered.values(), alarms]) + " |")
