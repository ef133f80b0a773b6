//! The agent over plain folders of cgroup files.

#![cfg(test)]

mod binary;
mod brake;

mod cpu;
mod discovery;
mod env;
mod feed;

mod kills;
mod letting_go;
mod memory;
mod probe;

mod steadiness;
