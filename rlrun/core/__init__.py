"""Small parts that all the rest uses: state trees, seeds, schedules and checked arguments."""
