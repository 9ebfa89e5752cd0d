//! End-to-end tests on the real binaries and a real API server.
