"""Evolution on surrogates: targets, searches, infill, trust regions and switching."""
