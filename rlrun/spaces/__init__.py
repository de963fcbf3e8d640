"""What a policy sees and does: observations, actions, masks and their encodings."""
