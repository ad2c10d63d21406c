"""A room that outlives its process. Nothing leaves it before the change behind that is committed."""
