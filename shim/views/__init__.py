"""Jobs, queues and nodes as people read them. The dashboard and the commands share these rules."""
