"""What every search strategy is built from: compiled code, vectors and threads."""
