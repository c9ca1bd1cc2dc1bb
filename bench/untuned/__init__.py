"""Programs as a newcomer writes them, with no schedule and no split by hand, beside their peers."""
