"""Dynamic Resource Allocation: devices that pods get through ResourceClaims."""
