"""Converting between grafts and the rules of other tools. A conversion is exact, or it is refused."""
