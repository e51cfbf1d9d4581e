"""Times Herd beside the machine's limits and a PyTorch decode loop. docs/performance.md has the method."""
