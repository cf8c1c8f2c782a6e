"""From a problem to the expressions, sizes and sparsity that the runtime needs."""
