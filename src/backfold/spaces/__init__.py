"""The user's columns as coordinates: what the runs say about each, and the maps both ways."""
