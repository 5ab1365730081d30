"""What every public object stands on: kernel programs, threads, arrays and limits."""
