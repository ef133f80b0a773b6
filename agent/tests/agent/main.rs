//! The agent over plain folders of cgroup files.

#![cfg(test)]

mod binary;
mod cpu;
mod discovery;
mod feed;
mod folder;
mod kills;
mod memory;
mod rig;
mod steadiness;
