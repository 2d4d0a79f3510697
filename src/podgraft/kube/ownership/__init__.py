"""What the owner of an object has declared, and what their next apply will do."""
