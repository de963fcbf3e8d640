"""Each picks the rows of a replay algorithm's batches."""
