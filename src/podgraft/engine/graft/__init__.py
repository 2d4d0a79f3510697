"""The Graft format: its model, parser, validator and schemas, and the claims that it is reduced to."""
