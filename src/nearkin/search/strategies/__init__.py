"""The ways to search a run of rows, and the planner that chooses among them."""
