"""Side-by-side timings. Run ``python -m benchmarks`` from the project's root."""
