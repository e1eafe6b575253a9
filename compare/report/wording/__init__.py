"""Every sentence that is said of a result, before any format escapes it."""
