# No evaluation and no periodic checkpoints. The final checkpoint is still written.
