"""Programs that maintain the project: its generated pages, its picture, and its earlier releases."""
