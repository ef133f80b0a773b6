//! `dashboard`, in a real Chromium. Screenshots are left in `target/debug/screenshots`.

mod access;
mod pages;
mod states;
