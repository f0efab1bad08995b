"""Networks, the forward model and the one training loop."""
