"""What the cases are built from: mocks, a raw client, a handle on postern and a log reader."""

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB

# The mock resolver gives the origin's address for every name under example.test.
HOST = "app.example.test"  # allowed, unless a case brings its own policy
OTHER = "other.example.test"
