"""What the experiments on a testbed share: the set-ups that they compare, and their workloads."""
