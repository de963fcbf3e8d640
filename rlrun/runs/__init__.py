"""What a run stores: its directory, manifest and checkpoints."""
