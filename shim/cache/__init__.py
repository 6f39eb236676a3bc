"""The Context, its ledger of pods, and the snapshots that the rules read."""
