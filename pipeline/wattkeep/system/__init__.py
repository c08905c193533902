"""Tasks, threads, subprocesses and retries. Nothing here knows about power."""
