//! The agent over plain folders of cgroup files.

#![cfg(test)]

mod binary;
mod brake;
mod controller;
mod cpu;
mod discovery;
mod feed;
mod folder;
mod kills;
mod letting_go;
mod memory;
mod rig;
mod steadiness;
