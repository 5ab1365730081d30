"""What everything stands on: arrays, limits, threads, kernel programs and progress."""
