"""What the experiments share: the set-ups that they compare, and their workloads."""
