"""Picking the best expert: the selector, its strategies and its drivers."""
