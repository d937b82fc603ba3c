"""What a set records about its judges, and whether one of them may gate now."""
