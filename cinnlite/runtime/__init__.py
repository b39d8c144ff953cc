"""What runs when a kernel is called: its checks, its library, the cache and the threads."""
