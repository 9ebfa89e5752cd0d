//! Turns service definitions into Kubernetes objects.

mod manifest;

pub use manifest::*;
