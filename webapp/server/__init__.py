"""What `casehook serve` runs: Granian, the layer in front of Flask, and the worker process."""
