//! The kubectl plugin for Headroom.
