"""Tables, the parameter space and scaling. Nothing here imports torch."""
