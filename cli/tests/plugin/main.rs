//! The built plugin, run as a user runs it. Ignored tests use the API server that KUBECONFIG names.

#![cfg(test)]
#![allow(dead_code, reason = "the tests that use the rest are being added")]

mod stage;
