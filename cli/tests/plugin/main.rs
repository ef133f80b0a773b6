//! The built plugin, run as a user runs it. Ignored tests use the API server that KUBECONFIG names.

#![cfg(test)]

mod backtest;
mod command_line;
mod connecting;
mod control;
mod dashboard;
mod diff;
mod doctor;
mod fixtures;
mod import;
mod listings;
mod live;
mod login;
mod nodes;
mod preview;
mod report;
mod scan;
mod test_env;
mod watching;
mod wizard;
