"""Tables that people edit: DataFrames, and CSV and Excel files."""
