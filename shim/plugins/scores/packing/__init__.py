"""`--scoring pack`. docs/packing.md gives the method."""
