"""Draws from a posterior, and what they say."""
