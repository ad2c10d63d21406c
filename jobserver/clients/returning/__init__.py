"""How a player gets a session back on a new connection: by a login, or by a token."""
