"""How time and memory grow with ten times the rows, groups, models or segments."""

import polars as pl

import polars_regerr as rg
from benchmarks.harness import peak_megabytes, predictions, race

THREE = "[m('y', models) for m in (rg.mae, rg.mape, rg.r2)]"
JOBS = {
    "expressions": f"pl.scan_parquet(path).group_by('g').agg({THREE}).collect()",
    "report": "rg.report(path, 'y', models, by='g')",
    "report with intervals": "rg.report(path, 'y', models, by='g', ci=0.95)",
}
# what grows: (rows, groups, models), before and after
STEPS = {
    "rows, 2M to 20M": [(2_000_000, 100, 1), (20_000_000, 100, 1)],
    "groups, 20,000 to 200,000": [(2_000_000, 20_000, 1), (2_000_000, 200_000, 1)],
    "models, 5 to 50": [(1_000_000, 100, 5), (1_000_000, 100, 50)],
    "models, 20 to 200, on 100 rows": [(100, 5, 20), (100, 5, 200)],
}


def run(folder):
    for step, sizes in STEPS.items():
        setups = []
        for index, (rows, groups, count) in enumerate(sizes):
            path, models = str(folder / f"{index}.parquet"), [f"p{i}" for i in range(count)]
            predictions(rows, groups, models=models).write_parquet(path)
            setups.append(f"path, models = {path!r}, {models}")
        for job, code in JOBS.items():
            programs = [f"{setup}\n{code}" for setup in setups]
            runs = {
                program: lambda p=program: exec(p, {"pl": pl, "rg": rg}) for program in programs
            }
            before, after = race(runs, repeats=3).values()
            memory = " to ".join(f"{peak_megabytes(program):.0f}" for program in programs)
            print(
                f"| {job}: {step} | {before * 1000:,.0f} ms | {after / before:.1f}×, {memory} MB |"
            )
