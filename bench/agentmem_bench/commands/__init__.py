"""The benchmarks' command lines. Each imports its benchmark only when it is run."""
