"""Building blocks for declaring the keys of a pipeline file: sections, and the types of their values."""
