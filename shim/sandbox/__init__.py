"""A real control plane on loopback, with nodes that have no machines behind them."""
