"""The metrics port: metrics, health, and the inspector."""
