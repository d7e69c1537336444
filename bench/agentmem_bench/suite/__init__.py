"""The benchmark suite: a matrix of workloads, models and arms, each run on a cold engine."""
