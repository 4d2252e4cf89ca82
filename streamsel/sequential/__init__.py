"""Statistical tests: numbers in, verdict out."""
