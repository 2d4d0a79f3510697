"""Each graft's status, with its conditions, events and metrics."""
