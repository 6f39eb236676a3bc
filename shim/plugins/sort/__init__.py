"""The orders in which pending pods are tried."""
