"""The lock that lets one thread at a time load SciPy and scikit-learn.

The modules of these libraries import each other in circles. Two threads that enter a circle at
different modules can each hold a module that the other needs, and Python then raises
``_DeadlockError`` in one of them. Every public way to load the libraries therefore holds this lock.
"""

import threading

IMPORT_LOCK = threading.RLock()
