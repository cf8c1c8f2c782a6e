"""From sympy or CasADi expressions to one checked graph."""
