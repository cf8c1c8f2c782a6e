"""The solvers as Python sees them: arguments in, results and errors out."""
