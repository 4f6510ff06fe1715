"""What a part uses to declare its keys in a pipeline file: sections, and the small values in them."""
