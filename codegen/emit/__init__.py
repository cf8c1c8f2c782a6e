"""From expressions to C."""
