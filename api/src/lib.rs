//! Headroom's custom resources and stored formats.
