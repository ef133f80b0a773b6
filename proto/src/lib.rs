//! The wire contract between Headroom's agent and controller.
