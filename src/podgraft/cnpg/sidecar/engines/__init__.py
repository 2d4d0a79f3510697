"""barman and WAL-G behind one interface."""
