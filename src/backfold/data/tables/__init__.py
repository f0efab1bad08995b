"""The one reader and writer of tables behind every command."""
