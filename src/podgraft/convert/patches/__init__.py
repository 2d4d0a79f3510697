"""Strategic merge patches and JSON patches, read as edits of a pod."""
