"""One evaluation, wherever it runs. Nothing here loads torch, so that workers start quickly."""
