"""Proposing for a job's runs in chunks, and in several processes."""
