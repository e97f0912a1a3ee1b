"""The forms that a network can take, and the forward pass of each."""
