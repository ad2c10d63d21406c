"""Carries a connection on one node to its session on another. A session never moves, so its token stays good.

    connection <-> Relay <-> Peer <-> Peer <-> FarLink <-> tether or client

Decoded input goes up, and encoded output comes down. The connection's own node does the rest: limits, pings, closing.
The session's rate is enforced at both ends, as a new connection comes with a new allowance.
"""
