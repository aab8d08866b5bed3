"""A result's directory: the manifest, the journal, Parquet, the lock, and older releases' files."""
