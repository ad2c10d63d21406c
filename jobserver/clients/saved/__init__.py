"""Brings saved rooms into memory, commits for them, and puts their members back."""
