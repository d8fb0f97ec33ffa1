# The results library.
