"""What the commands print: reports, diffs and progress, as text or JSON."""
