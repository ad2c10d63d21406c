"""The web port: a page to play on, and WebSocket. Only a server that has one imports this."""
