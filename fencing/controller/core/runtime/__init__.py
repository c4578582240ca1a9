"""What every reconciler works with: the cache, the queue, its context, and the result that it returns."""
