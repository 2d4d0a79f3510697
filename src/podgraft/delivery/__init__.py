"""Pure rules for delivering a graft safely: who gets it next, whether pods are well, and when to stop."""
