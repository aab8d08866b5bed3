"""Every part of the product, with one factor at a time varied from a typical job."""
