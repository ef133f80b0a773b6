//! Resizes and reverts pods in place.
