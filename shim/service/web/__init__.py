"""What the scheduler shows of itself: the dashboard, YuniKorn's REST routes and queue metrics. All read a snapshot."""
