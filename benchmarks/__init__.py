"""Speed and robustness beside other solvers. docs/benchmarks.md has the method."""
