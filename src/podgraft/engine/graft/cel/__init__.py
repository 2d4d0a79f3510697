"""CEL in a graft: compiling, checking and evaluating its expressions."""
