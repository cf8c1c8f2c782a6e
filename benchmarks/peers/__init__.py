"""Other solvers, set up on the same problems with code from CasADi's generator."""
