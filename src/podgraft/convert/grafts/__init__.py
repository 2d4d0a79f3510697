"""What every importer produces: conditions and edits, and the grafts that are written from them."""
